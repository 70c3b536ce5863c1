"""The root of Rota's errors, and those that a store raises."""


class RotaError(Exception):
    """Every error that Rota raises on purpose."""


class StoreError(RotaError):
    """The store could not be opened, read or written.

    An engine goes on, and works again once the cause is gone.
    """


class StoreFormatError(StoreError):
    """The store is not Rota's, is damaged, or needs a newer release."""


class AppendConflictError(StoreError):
    """The log does not end where the writer expected. Nothing was written."""


class ArchivedError(RotaError, LookupError):
    """The answer lies in a part of the log that has been moved to an archive."""
