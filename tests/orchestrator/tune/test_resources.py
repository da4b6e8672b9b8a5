import pytest

from orchestrator.records.usage import GIB, Usage
from orchestrator.tune.resources import bundles, fitting, measured_share, needs_of
from tests.samples import tiny_sweep
from trainables.errors import InputError

MACHINE = {"CPU": 16, "GPU": 4}


def needs(has=MACHINE, **resources):
    return needs_of(tiny_sweep(resources=resources), {"cnn": (1, 8, 8), "jem": (1, 8, 8)}, has, may_grow=False)["jem"]


@pytest.mark.parametrize(
    ("resources", "placed", "at_once"),
    [
        ({}, [{"CPU": 1, "GPU": 0.25}], 16),
        ({"gpus": 0, "cpus": 3}, [{"CPU": 3, "GPU": 0}], 5),
        ({"gpus": 2}, [{}, *[{"CPU": 1, "GPU": 1}] * 2], 2),
        ({"gpus": 4, "cpus": 10}, [{}, *[{"CPU": 2, "GPU": 1}] * 4], 1),
        ({"workers": 2}, [{}, *[{"CPU": 1, "GPU": 0}] * 2], 8),
        ({"workers": 2, "cpus": 1}, [{}, *[{"CPU": 0.5, "GPU": 0}] * 2], 16),
    ],
)
def test_each_worker_has_a_bundle(resources, placed, at_once):
    assert (bundles(needs(**resources)), fitting(needs(**resources), MACHINE)) == (placed, at_once)


@pytest.mark.parametrize(
    ("resources", "message"),
    [
        ({"gpus": 8}, "resources.gpus asks for 8 GPUs"),
        ({"workers": 8}, "resources.workers asks for 8 CPUs"),
        ({"gpus": 4, "workers": 2}, "one worker for each GPU"),
        ({"workers": 3}, "models.cnn: batch_size is 64, which 3 workers cannot share evenly"),
        ({"workers": 16}, "models.jem: sgld.chains is 8"),
    ],
)
def test_what_cannot_be_placed_is_refused(resources, message):
    with pytest.raises(InputError, match=message):
        needs({"CPU": 4, "GPU": 4}, **resources)


def test_a_models_resources_must_go_with_the_sweeps():
    with pytest.raises(InputError, match=r"models\.cnn\.resources, together with the sweep's"):
        tiny_sweep(models={"cnn": {"method": "classifier", "resources": {"gpus": 0.5}}}, resources={"workers": 2})


@pytest.mark.parametrize(
    ("first", "gib", "utilisation", "expected"),
    [
        (0.25, 5, None, 0.25),
        (0.25, 20, None, 0.5),
        (0.25, 79, None, 1),
        (1, 5, None, 1),  # nothing says that a neighbour would not slow it down
        (1, 5, 0.95, 1),
        (1, 5, 0.3, 0.5),
        (1, 40, 0.1, 1),
    ],
)
def test_the_share_follows_what_was_measured(first, gib, utilisation, expected):
    usage = Usage(share=first, peak_memory=gib * GIB, gpu_memory=80 * GIB, utilisation=utilisation)
    assert (measured_share(first, []), measured_share(first, [Usage(), usage])) == (first, expected)


def test_a_busy_gpu_is_not_held_against_the_trials_that_share_it():
    assert measured_share(0.25, [Usage(share=0.25, utilisation=1.0)]) == 0.25
