"""Errors that are the user's to fix, and so are shown without a traceback."""


class InputError(Exception):
    """A file or setting was refused."""


class CheckError(Exception):
    """An export does not reproduce what it was checked against."""
