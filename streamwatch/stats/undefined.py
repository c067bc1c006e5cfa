"""How a statistic declines to answer."""

from streamwatch.errors import InputError


class UndefinedError(InputError):
    """The data are valid, but do not support this statistic. The message says why."""
