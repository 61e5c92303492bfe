"""Learning with the device in the loop."""
