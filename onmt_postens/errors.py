"""The errors that a user can mend."""


class PostEnsembleError(Exception):
    """The message names the file, line or flag, what was found and what to do, in one or two lines."""


class InputError(PostEnsembleError, ValueError):
    """A file, option or argument cannot be used as given."""


class UsageError(InputError):
    """The command line itself is wrong."""


class MemberError(PostEnsembleError, RuntimeError):
    """A member failed while it was loading or decoding."""
