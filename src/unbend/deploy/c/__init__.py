"""C99 from a program."""
