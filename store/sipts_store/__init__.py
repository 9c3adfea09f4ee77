"""The database: its tables, and every query. Start from `open_store`."""

from sipts_store.errors import LeaseLost, NotFound, Outage
from sipts_store.store import Store, open_store, upgrade

__all__ = ["LeaseLost", "NotFound", "Outage", "Store", "open_store", "upgrade"]
