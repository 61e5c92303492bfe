"""One module for each screen, and the parts that they share."""
