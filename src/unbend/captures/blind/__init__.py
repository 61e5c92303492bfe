"""A receiver that finds gain, DC, timing and carrier phase from the recording alone."""
