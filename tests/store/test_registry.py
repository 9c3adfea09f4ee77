from concurrent.futures import ThreadPoolExecutor

import pytest

from sipts import SiptsError
from sipts_store import NotFound


def test_versions_are_numbered_in_turn_and_aliases_roll_back(store, found):
    models = store.models
    with ThreadPoolExecutor(3) as pool:
        assert sorted(pool.map(lambda _: models.publish("m", found.model).version, range(3))) == [1, 2, 3]
    assert models.load(models.find("m")).to_bytes() == found.model.to_bytes()
    for version in (1, 3, 3, 2):
        models.set_alias(f"m:{version}", "live")
    assert [(v.version, v.aliases) for v in models.page("m")] == [(3, ()), (2, ("live",)), (1, ())]
    assert [models.rollback("m", "live").version for _ in range(2)] == [3, 1]
    assert (models.find("m@live").version, models.find("m").version) == (1, 3)
    assert [move.undone is None for move in models.alias_history("m")] == [False, False, True]
    with pytest.raises(SiptsError, match="no earlier"):
        models.rollback("m", "live")
    for missing in ("other", "m:4", "m@test", "m:", "m:" + "9" * 30):
        with pytest.raises(NotFound):
            models.find(missing)


def test_workers_beat_and_leave(store):
    for name, done in [("a", 0), ("b", 0), ("a", 7)]:
        store.workers.beat(name, 2, done)
    store.workers.leave("b")
    [worker] = store.workers.all()
    assert (worker.name, worker.tasks_done, worker.alive, worker.tasks_per_second > 0) == ("a", 7, True, True)
