"""A statistic that the data do not support raises this error, and never gives 0."""

from streamwatch.errors import InputError


class UndefinedError(InputError):
    """The data are valid, but do not support this statistic. The message says why."""
