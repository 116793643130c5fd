"""The errors that rbm_jax raises on purpose."""


class Error(ValueError):
    """A problem that the user can cure. The message names the cause and the cure."""


class DivergedError(Error):
    """Training produced values that are not finite."""
