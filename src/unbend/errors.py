"""The one exception that Unbend raises on purpose."""


class UnbendError(Exception):
    """A refusal. Its message names the cause and the remedy."""
