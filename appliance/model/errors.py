"""Failures that are reported to a person in plain words, with no traceback."""


class UserError(Exception):
    """The request cannot be met; the message says why and what to try."""


class NotFound(UserError):
    """The thing named does not exist, or the caller may not know that it does."""


class Conflict(UserError):
    """The thing named is not in a state that allows this."""


class Forbidden(UserError):
    """The caller is known but lacks the role."""


class Unauthenticated(UserError):
    """The caller gave no valid credential."""


class StoreUnavailable(UserError):
    """The database cannot take this now. After a time-out, the write may still land."""
