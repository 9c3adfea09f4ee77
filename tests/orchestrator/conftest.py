import pytest

from sipts_orchestrator.submit import submit_images
from sipts_workers.runners import open_runners


@pytest.fixture
def runners(store):
    with open_runners(store) as opened:
        yield opened


@pytest.fixture
def queue(store, sets, tiny):
    def add(*attacks, clean="clean", into=store):
        return submit_images(into, sets[clean], {name: sets[name] for name in attacks or ("signs", "dots")}, tiny)[0]

    return add
