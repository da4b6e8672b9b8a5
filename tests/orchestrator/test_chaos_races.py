"""The checks of the races in `benchmarks/chaos.py` pass sound commands and catch each planted bug, without Ray."""

import sys
from contextlib import ExitStack, nullcontext
from itertools import combinations_with_replacement
from random import Random
from uuid import uuid4

import pytest

from benchmarks.faults import claims, races
from benchmarks.faults.bugs import IN_RACES
from benchmarks.faults.desk import Desk
from orchestrator.records.lease import Lease
from orchestrator.records.storage import Records
from orchestrator.store import open_store
from search_spaces.schema import SweepConfig

# The bug, the two commands, whether a driver holds the sweep meanwhile, and what is found.
CASES = [
    (None, ("sync", "sync"), False, set()),
    (None, ("pull", "pull"), False, set()),
    (None, ("sync", "delete"), False, set()),
    (None, ("resume", "delete"), True, set()),
    (None, ("run", "stop"), False, set()),
    ("succeed_when_refused", ("resume", "delete"), True, {"untrue status"}),
    ("cry_when_refused", ("resume", "delete"), True, {"false alarm"}),
    ("crash_when_refused", ("resume", "delete"), True, {"traceback"}),
    ("stop_no_one", ("stop", "stop"), True, {"untrue status"}),
    ("take_any_data", ("run", "pull"), False, {"untrue status", "another's data"}),
    ("sync_nothing", ("sync", "stop"), False, {"untrue status"}),
    ("pull_half_the_weights", ("pull", "stop"), False, {"broken model"}),
    ("delete_no_runs", ("stop", "delete"), False, {"untrue status"}),
]


@pytest.fixture(scope="module")
def original(drive, tmp_path_factory):
    """A finished sweep, in the folder in which the commands are typed."""
    folder = tmp_path_factory.mktemp("desk")
    races.lay_out(folder)
    store = open_store(str(folder / "original"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "path", sys.path.copy())
        drive(SweepConfig.parse(races.document(folder, "original", races.OWNER)), store)
        yield Records(store, "original")


@pytest.mark.slow
@pytest.mark.parametrize(("bug", "pair", "is_held", "expected"), CASES)
def test_each_planted_bug_is_caught_as_what_it_is(original, tmp_path, monkeypatch, bug, pair, is_held, expected):
    folder, records = original.store.root.parent, Records(open_store(str(tmp_path)), f"race-{uuid4().hex[:8]}")
    mlflow = f"sqlite:///{folder}/mlflow.db"
    monkeypatch.setattr(races.Race, "person_at", lambda self, seat: races.Person(data=seat, lr=0.5))
    with ExitStack() as held:
        desk = Desk(folder, {"MLFLOW_TRACKING_URI": mlflow}, held, [bug] if bug else [])
        race = races.Race(desk, records, pair, "running" if is_held else "finished", Random(0))
        race.set_up(original)
        with Lease(records) if is_held else nullcontext():
            found = list(race.run())
        found += [*claims.Outcome(race, mlflow).violations(), *claims.own_data(race), *desk.violations()]
    assert {violation.partition(":")[0] for violation in found} == expected, found


def test_every_bug_of_the_races_has_its_case():
    assert {bug for bug, *_ in CASES} == {None, *(bug.__name__ for bug in IN_RACES)}


def test_three_seeds_in_a_row_have_every_pair():
    met = {pair for seed in (4, 5, 6) for pair in races.pairs(20, seed)}
    assert met == set(combinations_with_replacement(races.VERBS, 2))
