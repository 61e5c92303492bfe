"""A model of the device itself, through which a predistorter is learned and judged."""
