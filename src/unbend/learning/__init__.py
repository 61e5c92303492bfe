"""Learning a model from recordings, from a device in the loop, or as the device drifts."""
