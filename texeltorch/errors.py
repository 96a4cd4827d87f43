"""The errors that users are meant to read."""


class TexeltorchError(ValueError):
    """Something is wrong with a file or a setting; the message is one line that names it."""


class NothingRepeatsError(TexeltorchError):
    """The training pictures hold no repeated element."""
