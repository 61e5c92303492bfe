"""Finding the delay, frequency and clock of a recording against its input."""
