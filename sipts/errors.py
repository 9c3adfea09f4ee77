"""The error that users see."""


class SiptsError(Exception):
    """A problem that the user can fix. Its message is one line that names the cause."""
