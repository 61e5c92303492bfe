"""A model of the amplifier, through which a predistorter is learned and scored."""
