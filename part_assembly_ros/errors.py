"""The one error that users are meant to see."""


class InputError(ValueError):
    """A cloud, file or setting cannot be used. The message names the cause, and is shown without a traceback."""
