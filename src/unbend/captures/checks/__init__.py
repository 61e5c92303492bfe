"""What was corrected in a capture, and what is amiss with it."""
