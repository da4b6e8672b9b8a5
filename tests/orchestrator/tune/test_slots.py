from orchestrator.tune import slots
from orchestrator.tune.slots import Slots


def test_many_jobs_wait_only_while_a_cluster_is_empty_or_growing(monkeypatch):
    now, fit = 0, 0
    monkeypatch.setattr(slots.time, "monotonic", lambda: now)
    count, seen = Slots(lambda: fit), []
    for now, fit in ((0, 0), (60, 8), (120, 20), (1000, 20), (1060, 4), (1120, 0)):  # noqa: B007 (the lambdas read them)
        seen.append(count() - fit)
    assert seen == [8, 8, 20, 1, 1, 8]
    assert Slots(lambda: 4)() == 5
