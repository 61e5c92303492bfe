"""How well a learned model does: held out, measured or predicted."""
