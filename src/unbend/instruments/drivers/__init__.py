"""One file for each family of instruments. A SCPI driver in this folder is found by itself."""
