import json
from copy import deepcopy
from dataclasses import asdict, replace
from functools import cache
from itertools import count

import pytest
import torch

from tests.samples import CLASSIFIER, DIVERGING, JEM, digits
from trainables.data import batches
from trainables.settings import Augment, Jem, Remedy
from trainables.settings.parsing import from_json
from trainables.training.progress import Progress, Restart
from trainables.training.recovery import next_restart
from trainables.training.trainer import Trainer

CPU = torch.device("cpu")
EVERY_CHANGE = Augment(
    flip=True, rotate=7.0, crop=0.1, shift=0.1, scale=0.1, brightness=0.1, contrast=0.1, gamma=0.1, blur=0.5, noise=0.1
)
BUSY = {"augment": EVERY_CHANGE, "network.dropout": 0.1, "balance": "sampling", "standardize": True}
METHODS = {
    "classifier": CLASSIFIER.changed(BUSY),
    "jem": JEM.changed(BUSY | {"sgld.start": "gaussian", "slope_penalty": 1.0}),
    "batch norm": JEM.changed({"network.name": "wrn", "network.norm": "batch", "epochs": 1}),
    "rescued jem": DIVERGING,
}


def trained(settings, **options):
    trainer = Trainer(settings, digits(), device=CPU, **options)
    list(trainer.run())
    return trainer


@cache
def unbroken(name):
    """A finished run, which several tests read and none changes."""
    return trained((METHODS | {"plain classifier": CLASSIFIER})[name])


def assert_same_run(one, other):
    torch.testing.assert_close(one.method.state(), other.method.state(), rtol=0, atol=0)
    assert [(e.metrics, e.undone) for e in one.progress.epochs] == [
        (e.metrics, e.undone) for e in other.progress.epochs
    ]
    assert one.progress.restarts == other.progress.restarts


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=() if name in ("classifier", "jem") else pytest.mark.slow) for name in METHODS]
)
def test_a_run_that_is_broken_off_again_and_again_equals_an_unbroken_one(name):
    settings = METHODS[name]
    trainer, breaks = Trainer(settings, digits(), device=CPU), 0
    while not trainer.progress.outcome:
        looks = count()
        list(trainer.run(lambda looks=looks: next(looks) >= 2))
        state, progress = trainer.checkpointer.load(trainer.progress.work)
        progress = from_json(Progress, json.dumps(asdict(progress)).encode(), "progress")
        torch.manual_seed(breaks := breaks + 1)  # nothing may depend on it
        trainer = Trainer(
            settings, digits(), device=CPU, checkpointer=trainer.checkpointer, checkpoint=(state, progress)
        )
    assert breaks > 1
    assert_same_run(trainer, unbroken(name))


@pytest.mark.parametrize("settings", [CLASSIFIER, JEM], ids=["classifier", "jem"])
def test_a_healthy_run_is_the_same_with_the_guard_off(settings):
    guarded = trained(settings)
    assert guarded.best.metrics["val/auroc"] > 0.97
    assert_same_run(guarded, trained(settings.changed({"guard.enabled": False})))


def test_streamed_data_gives_the_same_run(monkeypatch):
    resident = unbroken("plain classifier")
    monkeypatch.setattr(batches, "HOST_BYTES", 0)
    streamed = trained(CLASSIFIER)
    assert (streamed.feed.loader.resident, resident.feed.loader.resident is not None) == (None, True)
    assert_same_run(resident, streamed)


def test_patience_ends_a_run_that_has_stopped_improving():
    trainer = trained(CLASSIFIER.changed({"epochs": 30, "patience": 2}))
    assert (trainer.progress.outcome, len(trainer.progress.epochs)) == ("finished", trainer.best.number + 2)


def test_an_epoch_that_misses_a_requirement_loses_to_one_that_meets_it():
    losses = [epoch.metrics["val/loss"] for epoch in unbroken("plain classifier").progress.epochs]
    assert losses == sorted(losses, reverse=True)
    trainer = trained(CLASSIFIER, objective={"val/loss": -1}, require={"val/loss": (losses[1], 99)})
    assert [epoch.unmet for epoch in trainer.progress.epochs] == [0, 0, losses[1] - losses[2]]
    assert trainer.best.number == 2


def test_an_objective_may_name_a_score_that_has_to_be_fitted():
    knn = "val/ood/nines/knn/auroc"
    best = trained(CLASSIFIER.changed({"epochs": 1}), objective={knn: 1}).best
    assert best.score == best.metrics[knn] > 0.8


def test_the_seed_matters():
    assert trained(CLASSIFIER, seed=1).best.metrics != unbroken("plain classifier").best.metrics


def test_the_learning_rate_warms_up():
    trainer = trained(CLASSIFIER.changed({"epochs": 1, "warmup": 92}))
    assert float(trainer.method.lr) == pytest.approx(CLASSIFIER.lr * 23 / 92)


def test_the_default_slope_penalty_holds_settings_that_diverge_without_it_and_leaves_a_remedy():
    settings = DIVERGING.changed({"slope_penalty": Jem().slope_penalty})
    progress = trained(settings).progress
    assert (progress.outcome, progress.restarts) == ("finished", [])
    restart = next_restart(settings, progress, progress.watch.runaway(1, "seen"), 0)
    assert restart.changes == {"lr": (0.01, 0.005), "sgld.steps": (1, 2)}


def test_a_restart_keeps_only_the_gaps_since_the_last_one():
    progress = Progress(step=30, work=52, restarts=[Restart("runaway", "seen", 50, 28, 0, {}, False, work=50)])
    progress.watch.gaps = [float(step) for step in range(1, 31)]
    assert next_restart(JEM, progress, progress.watch.runaway(30, "seen"), 0).gaps == [29, 30]


def test_a_diverging_jem_is_rescued():
    unguarded = trained(DIVERGING.changed({"guard.enabled": False}))
    assert not unguarded.progress.epochs[-1].metrics.get("sampler/gap", float("inf")) < 100
    trainer = unbroken("rescued jem")
    progress = trainer.progress
    assert progress.outcome == "finished"
    assert progress.restarts[0].changes == {"slope_penalty": (0, 1), "generative_weight": (1, 0.1)}
    assert [epoch.number for epoch in progress.epochs if not epoch.undone] == list(range(1, 9))
    assert any(epoch.undone for epoch in progress.epochs)
    assert abs(progress.epochs[-1].metrics["sampler/gap"]) < 5
    assert trainer.best.metrics["val/auroc"] > 0.95


def sabotaged(settings, at_steps):
    """A run whose weights turn to NaN each time that it reaches the next of these steps."""
    trainer, pending = Trainer(settings, digits(), device=CPU), list(at_steps)

    def sabotage():
        if pending and trainer.progress.step >= pending[0]:
            pending.pop(0)
            trainer.method.net.head.bias.data.fill_(float("nan"))
        return False

    return trainer, trainer.run(sabotage)


@pytest.mark.slow
def test_a_rollback_restores_all_of_the_state():
    """With a remedy too small to change a float32, the redone steps must be the very same ones."""
    settings = JEM.changed({"epochs": 8, "slope_penalty": 1.0, "guard.ladder": (Remedy(noise_factor=1 + 1e-12),)})
    trainer, events = sabotaged(settings, [170])
    (restart,) = [event for event in events if isinstance(event, Restart)]
    assert 0 < restart.back_to < 170
    torch.testing.assert_close(trainer.method.state(), trained(settings).method.state(), rtol=0, atol=0)


def test_trouble_that_returns_goes_further_back_and_ends_as_diverged():
    settings = CLASSIFIER.changed(
        {"epochs": 12, "guard.ladder": (Remedy(slope_penalty=1.0), *[Remedy(lr_factor=0.5)] * 2)}
    )
    trainer, events = sabotaged(settings, [200, 200, 200])
    first, second = [event for event in events if isinstance(event, Restart)]
    assert first.back_to > second.back_to > 0
    assert (first.rung, second.rung, trainer.settings.lr) == (
        1,
        2,
        CLASSIFIER.lr / 4,
    )  # a classifier has no slope penalty
    assert trainer.progress.outcome == "diverged"
    assert "not finite" in trainer.progress.reason
    assert trainer.best.step < 200
    state, _ = trainer.checkpointer.load(trainer.best.checkpoint)
    assert all(tensor.isfinite().all() for tensor in state.values())


def test_a_run_that_diverges_before_its_first_anchor_keeps_its_healthy_epoch():
    trainer, events = sabotaged(CLASSIFIER.changed({"guard.ladder": ()}), [43])
    list(events)
    assert (trainer.progress.outcome, trainer.progress.anchors, trainer.best.number) == ("diverged", [], 1)


def test_a_damaged_anchor_is_passed_over():
    trainer, events = sabotaged(CLASSIFIER.changed({"epochs": 8, "scores": ()}), [150])
    trainer.checkpointer.load = lambda number: None
    assert [event.back_to for event in events if isinstance(event, Restart)] == [0]


def test_an_undone_epoch_is_never_the_best():
    progress = deepcopy(unbroken("plain classifier").progress)
    progress.epochs[2] = replace(progress.epochs[2], score=99.0)
    progress.undo_after(progress.epochs[0].step)
    assert progress.needed() == {progress.epochs[0].checkpoint, progress.work}


def test_a_stall_climbs_the_ladder_and_its_epochs_are_kept_but_marked():
    helpless = {"sgld.steps": 1, "sgld.step_size": 1e-6, "energy_penalty": 0.1, "epochs": 6}
    trainer = trained(JEM.changed(helpless | {"guard.patience": 40, "guard.ladder": (Remedy(fresh_chains=True),)}))
    (restart,) = trainer.progress.restarts
    assert (restart.kind, restart.back_to, restart.fresh_chains) == ("stalled", 0, True)
    assert trainer.progress.outcome == "diverged"
    assert trainer.best.stalled


def test_few_checkpoints_are_kept_however_long_the_run():
    trainer = trained(CLASSIFIER.changed({"epochs": 25, "network.name": "mlp", "scores": ()}))
    assert len(trainer.progress.anchors) == 3
    assert 4 <= len(trainer.checkpointer.progress) <= 8
