"""The ways to say no."""


class Declined(Exception):
    """The kernel, or one plan for it, is left alone. The message is the reason that users see."""


class Postponed(Exception):
    """As `Declined`, for a reason that may not hold next time, and so is not remembered."""
