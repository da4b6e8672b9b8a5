from dataclasses import replace
from random import Random

import pytest

from orchestrator.driver.jobs import new_trial
from orchestrator.records import trial as trial_records
from orchestrator.records.sweep import SweepRecord
from orchestrator.search import ranking, scheduler
from orchestrator.search.halving import Rungs, rungs
from search_spaces.schema import Halving
from tests.samples import tiny_sweep, trial

PRINTS = {"data": "abc"}
TEN_EPOCHS = tiny_sweep(models={"jem": {"method": "jem"}}).models["jem"]


def record_of(sweep, prints=PRINTS, **fields):
    blank = {
        "id": "",
        "created": 0,
        "state": "running",
        "classes": (),
        "versions": {},
        "baselines": scheduler.data_key(prints),
    }
    return SweepRecord(document=sweep.document, shapes={"cnn": (1, 8, 8)}, fingerprints=prints, **blank | fields)


def should_prune(one, peers, halving, epoch, model=None):
    reached = Rungs(halving, model or TEN_EPOCHS)
    for peer in peers:
        reached.put(peer)
    return reached.should_prune(one, epoch)


def tasks(sweep, trials, prints=PRINTS, **fields):
    """All that could be started at once."""
    record, trials, busy = record_of(sweep, prints, **fields), list(trials), []
    while task := (now := scheduler.Scheduler(record, trials)).next_task(record, busy):
        busy.append(task)
        if task.kind == "train" and task.trial not in [one.id for one in trials]:
            trials.append(replace(new_trial(record, now.searches[task.model], task), state="running"))
    return [f"{task.kind} {task.model} {task.number}" + f" r{task.repeat}" * bool(task.repeat) for task in busy]


def searched_to_the_end(model, sampler, score):
    """The trials of a search that runs one after another."""
    record = record_of(tiny_sweep(models={"jem": model}, search={"sampler": sampler, "trials": 100}))
    kept_up, trials = scheduler.Scheduler(record, []), []
    while (task := kept_up.next_task(record)).kind == "train":
        new = new_trial(record, kept_up.searches["jem"], task)
        trials.append(trial(task.number, [score(new.params)], params=new.params, given=new.given))
        kept_up.put(trials[-1])
    return trials


def test_models_take_turns_and_stopped_trials_come_first():
    assert tasks(tiny_sweep(), []) == ["train cnn 0", "train jem 0", "train cnn 1", "train jem 1"]
    assert tasks(tiny_sweep(), [trial(0, state="stopped")])[:2] == ["train jem 0", "train cnn 0"]


def test_a_large_cluster_does_not_turn_the_search_into_a_random_one():
    assert len(tasks(tiny_sweep(search={"trials": 12}), [])) == 2 * 4
    assert len(tasks(tiny_sweep(search={"trials": 12, "max_concurrent": 24}), [])) == 24


def test_only_a_winner_is_tested_once_its_search_is_over_and_again_if_the_data_grows():
    sweep, others = tiny_sweep(), [trial(0, [0.5], "cnn"), trial(1, [0.9], "cnn", "running"), trial(0, [0.7])]
    best = trial(1, [0.8])
    assert tasks(sweep, [*others, best]) == ["train cnn 1", "test jem 1"]
    best = replace(best, tested=trial_records.Tested(scheduler.testing_key(best, PRINTS), {}))
    assert tasks(sweep, [*others, best]) == ["train cnn 1"]
    grown = PRINTS | {"ood.new": "def"}
    assert tasks(sweep, [*others, best], grown, baselines="old") == ["train cnn 1", "test jem 1", "baselines cnn 0"]


def test_repeats_follow_the_winner_are_tested_and_never_win():
    sweep = tiny_sweep(models={"jem": {"method": "jem"}}, search={"trials": 2, "repeats": 2})
    searched = [trial(0, [0.7]), trial(1, [0.8])]
    assert tasks(sweep, searched) == ["train jem 1 r1", "train jem 1 r2", "test jem 1"]
    trials = [*searched, trial(1, [0.99], repeat=1), trial(0, [0.9], repeat=1)]  # the last is a former winner's
    assert tasks(sweep, trials) == ["train jem 1 r2", "test jem 1", "test jem 1 r1"]
    assert tasks(sweep, trials, cut_short=True) == ["test jem 1", "test jem 1 r1"]
    assert ranking.ranked(trials)[0] is searched[1]
    assert not should_prune(trial(0, [0.1, 0.1], repeat=1), [trial(n, [1, 1]) for n in (1, 2, 3)], Halving(), 2)


def test_one_at_a_time_waits_for_each_setting_before_it_turns_to_the_next():
    model = {"method": "jem", "lr": {"values": [1, 2, 3]}, "warmup": {"values": [0, 5]}}
    sweep = tiny_sweep(models={"jem": model}, search={"sampler": "one_at_a_time"})
    assert tasks(sweep, []) == ["train jem 0"]
    trials = [trial(n, [0.5], params={"lr": lr, "warmup": 5}) for n, lr in enumerate([2, 1, 3])]
    assert tasks(sweep, trials[:1]) == ["train jem 1", "train jem 2"]
    assert tasks(sweep, trials) == ["train jem 3"]


@pytest.mark.parametrize("sampler", ["grid", "one_at_a_time"])
def test_a_point_that_was_given_is_not_proposed_again(sampler):
    model = {"method": "jem", "lr": {"values": [1, 2, 3]}, "try": [{"lr": 3}]}
    trials = searched_to_the_end(model, sampler, lambda params: 0.5)
    assert (trials[0].params["lr"], sorted(one.params["lr"] for one in trials)) == (3, [1, 2, 3])


def test_the_winner_has_the_best_epoch_that_stands():
    undone = trial(0, [0.5, 0.99])
    undone.epochs[1].undone = True
    trials = [undone, trial(1, [0.98], stalled=True), trial(3, [0.9, 0.6]), trial(2, [0.9], state="diverged")]
    assert ranking.winners(record_of(tiny_sweep()), [*trials, trial(4, [1.0], state="running")]) == {"jem": trials[3]}
    assert ranking.ranked([trials[1], trial(5, [None])]) == [trials[1]]


@pytest.mark.parametrize(
    ("scores", "peers", "pruned"),
    [
        ([0.1, 0.2], [trial(1, [0.5, 0.6]), trial(2, [0.5, 0.6, 0.9])], True),
        ([0.7, 0.2], [trial(1, [0.5, 0.6, 0.9]), trial(2, [0.5, 0.6, 0.9])], False),  # peers count as they were then
        ([0.5, 0.6], [trial(1, [0.5, 0.6]), trial(2, [0.5, 0.6])], False),  # a tie
        ([0.1], [trial(1, [0.5, 0.6]), trial(2, [0.5, 0.6])], False),  # before the first rung
        ([0.1] * 3, [trial(1, [0.5] * 4), trial(2, [0.5] * 4)], False),  # between rungs
        ([0.1] * 4, [trial(1, [0.5] * 4), trial(2, [0.5] * 4)], True),
        ([0.1, 0.2], [trial(1, [0.5, 0.6]), trial(2, [0.5])], False),  # too few to compare with
    ],
)
def test_halving(scores, peers, pruned):
    assert should_prune(trial(0, scores, state="running"), peers, Halving(after=2), len(scores)) == pruned
    assert not should_prune(trial(0, scores, state="running"), peers, False, len(scores))


def test_halving_spares_a_slow_start_if_a_leader_had_one():
    def is_pruned(scores, finished):
        quick = [trial(number, [0.8, 0.8], state="pruned") for number in range(10, 16)]
        peers = [*quick, *(trial(number, curve) for number, curve in enumerate(finished, 1))]
        return should_prune(trial(0, scores, state="running"), peers, Halving(), 2)

    steady, slow = [0.7, 0.7, 0.9], [0.2, 0.2, 0.95]
    assert is_pruned([0.3, 0.3], [steady] * 3)
    assert is_pruned([0.99, 0.1], [steady] * 3)  # one lucky epoch
    assert not is_pruned([0.3, 0.3], [steady] * 2)  # too few have finished to tell
    assert not is_pruned([0.3, 0.3], [steady, steady, steady, slow])
    assert is_pruned([0.1, 0.1], [steady, steady, steady, slow])


def test_the_rungs_keep_their_place_in_the_schedule():
    assert [rungs(Halving(), epochs) for epochs in (2, 3, 10, 200)] == [[], [2], [2, 4, 8], [40, 80, 160]]
    assert rungs(Halving(after=1, factor=3), 27) == [1, 3, 9]


def test_halving_under_a_list_of_metrics_stops_only_what_others_dominate():
    model = tiny_sweep(search={"objective": ["val/auroc", "val/ece"]}, models={"jem": {"method": "jem"}}).models["jem"]

    def at(number, auroc, ece):
        one = trial(number, [-9, auroc - ece], state="running")
        one.epochs[1].metrics = {"val/auroc": auroc, "val/ece": ece}
        return one

    peers = [at(1, 0.9, 0.1), at(2, 0.95, 0.2), at(3, 0.88, 0.11)]
    assert not should_prune(at(0, 0.5, 0.05), peers, Halving(after=2), 2, model)  # the worst sum, but the best ECE
    assert should_prune(at(0, 0.87, 0.12), peers, Halving(after=2), 2, model)


def test_halving_does_not_count_epochs_that_were_done_again():
    peers = [trial(number, [0.1, 0.5, 0.9, 0.95]) for number in (1, 2, 3)]
    undone = [replace(epoch, undone=True) for epoch in trial(0, [0.1, 0.1]).epochs]
    rescued = replace(trial(0), epochs=undone + trial(0, [0.2, 0.6]).epochs)
    assert rescued.epoch == 2
    assert not should_prune(rescued, peers, Halving(after=2), 2)


def test_finalists_are_repeated_before_any_is_tested_and_the_best_mean_wins():
    sweep = tiny_sweep(models={"jem": {"method": "jem"}}, search={"trials": 3, "finalists": 2, "repeats": 1})
    searched = [trial(0, [0.7]), trial(1, [0.9]), trial(2, [0.8])]
    assert tasks(sweep, searched) == ["train jem 1 r1", "train jem 2 r1"]
    repeated = [*searched, trial(1, [0.5], repeat=1), trial(2, [0.8], repeat=1)]
    assert tasks(sweep, repeated) == ["test jem 2", "test jem 2 r1"]
    assert tasks(sweep, repeated, chosen={"jem": "jem-000"}) == ["train jem 0 r1", "test jem 0"]


def test_a_lost_trials_number_is_not_used_again_and_a_lost_repeat_is_trained_anew():
    sweep = tiny_sweep(models={"jem": {"method": "jem"}}, search={"trials": 3, "repeats": 2})
    assert tasks(sweep, [trial(0, [0.7])], lost=("jem-001",)) == ["train jem 2"]
    trials = [trial(2, [0.7]), trial(2, [0.6], repeat=2)]
    assert tasks(sweep, trials, lost=("jem-002-r1",))[0] == "train jem 2 r1"


@pytest.mark.parametrize("sampler", ["gp", "tpe", "grid", "one_at_a_time"])
def test_a_scheduler_that_is_kept_up_decides_as_one_that_reads_all_the_records(sampler):
    model = {"method": "jem", "lr": {"min": 1e-4, "max": 1e-2}, "warmup": {"values": [0, 5]}, "try": [{"lr": 0.5}]}
    search = {"trials": 9, "sampler": sampler, "finalists": 2, "halving": {"after": 1}}
    record, random = record_of(tiny_sweep(models={"jem": model}, search=search)), Random(0)
    kept_up, trials, busy = scheduler.Scheduler(record, []), {}, []
    while True:
        afresh = scheduler.Scheduler(record, trials.values())
        task = kept_up.next_task(record, busy)
        assert task == afresh.next_task(record, busy)
        if task and task.kind == "train" and (len(busy) < 3):
            one = new_trial(record, kept_up.searches["jem"], task)
            assert one == new_trial(record, afresh.searches["jem"], task)
            busy.append(task)
        elif busy:
            before = trials[busy.pop(random.randrange(len(busy))).trial]
            one = replace(before, epochs=trial(0, [random.random()]).epochs, step=10, work=10, weights=trial(0).weights)
            pruned = kept_up.searches["jem"].rungs.should_prune(one, 1)
            assert pruned == afresh.searches["jem"].rungs.should_prune(one, 1)
            one = replace(one, state="pruned" if pruned else "finished")
        else:
            break
        trials[one.id] = one
        kept_up.put(one)
    assert task.kind == "test"
    assert trials["jem-000"].params["lr"] == 0.5
    assert len(trials) == sum(scheduler.planned(record, trials.values()).values()) == (11 if "one" in sampler else 13)
