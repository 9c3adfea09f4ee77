"""What the service needs of the store: the SIPTS to serve, and somewhere to put events."""

import functools
from pathlib import Path

from sipts.detector.loading import is_file, load
from sipts_service.event_recorder import EventWriter
from sipts_service.served_model import FindSuccessor, ServedModel
from sipts_store import open_store
from sipts_store.models import Published


def find_model(reference: str) -> tuple[ServedModel, FindSuccessor | None]:
    """What MODEL means now, and how to learn that it has moved, if it can. A file needs no database."""
    if is_file(reference):
        return ServedModel(load(reference), Path(reference).name), None
    models = open_store().models

    def fetch(published: Published) -> ServedModel:
        return ServedModel(models.load(published), published.name, published.version)

    def successor(served: ServedModel) -> ServedModel | None:
        published = models.find(reference)
        return None if published.version == served.version else fetch(published)

    first = fetch(models.find(reference))
    return first, None if reference == first.label else successor


def event_writer() -> EventWriter:
    """It opens the database on first use, and keeps trying until that works."""
    store = functools.cache(open_store)
    return lambda events: store().events.add(events)
