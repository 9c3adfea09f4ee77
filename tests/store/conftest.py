import pytest

from sipts_orchestrator.submit import submit_images
from sipts_store import open_store


@pytest.fixture
def store(database_url):
    with open_store(database_url) as opened:
        yield opened


@pytest.fixture
def job(store, sets, tiny):
    return submit_images(store, sets["clean"], {"signs": sets["signs"], "dots": sets["dots"]}, tiny)[0]
