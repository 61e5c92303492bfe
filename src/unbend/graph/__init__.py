"""The signal graph that a model is written as, and its interpreters."""
