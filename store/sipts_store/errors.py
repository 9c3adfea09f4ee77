"""What callers catch, so that none of them needs SQLAlchemy."""

from sipts.errors import SiptsError


class Outage(SiptsError):
    """The database is down, busy or full. The same call may work later, and a write may have landed all the same."""


class NotFound(SiptsError):
    """No such dataset, job, model or blob."""


class LeaseLost(SiptsError):
    """The job was cancelled, deleted or taken over, and nothing was written."""
