"""The one exception that users are meant to see."""


class SpdlError(Exception):
    """A problem that the user can fix. The message names the cause and the remedy."""
