"""These are the failures that a user can act on. The command line prints them without a traceback."""


class StreamwatchError(Exception):
    """The message names the cause and, where there is one, the remedy."""

    exit_code = 1


class InputError(StreamwatchError, ValueError):
    """The usage, the configuration or the input is wrong."""

    exit_code = 2


class UnavailableError(StreamwatchError):
    """A service did not answer. The daemon waits and tries again."""
