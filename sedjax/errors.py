"""The errors that a user can cause, as opposed to bugs."""


class SedjaxError(Exception):
    """An input that cannot be used. The message names it and the cause."""


class UsageError(SedjaxError):
    """An argument or setting that makes no sense, whatever the files hold."""
