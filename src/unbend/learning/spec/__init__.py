"""The most output power within a spec: crest-factor reduction, the search and its verdict."""
