"""What callers catch, so that none of them needs SQLAlchemy."""

import logging

from sipts.errors import SiptsError


class Outage(SiptsError):
    """A server is down, busy or full. The same call may work later, and a write may have landed all the same."""

    def announce_wait(self, log: logging.Logger) -> None:
        log.warning("%s. Waiting for it.", str(self).rstrip("."))


class DiskFull(Outage):
    """The database's disk has no room, or refused a write as it does when a quota is used up."""


class NotFound(SiptsError):
    """No such dataset, job, model or blob."""


class LeaseLost(SiptsError):
    """The job was cancelled, deleted or taken over, and nothing was written."""
