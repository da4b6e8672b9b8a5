from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import pytest

from orchestrator.records.predictions import DamagedPredictions, StoredPredictions, pack, unpack
from tests.predictions import findings_table
from trainables.evaluation.model_results import ModelResults
from trainables.evaluation.predictions import SplitPredictions
from trainables.evaluation.table import PredictionTable


@pytest.fixture
def stored():
    """With a column and an external set that are called `array`, as the file's own index calls its arrays."""
    table = findings_table()
    own = replace(
        table.predictions, calibrated=table.predictions.log_probabilities, flags={"foreign": np.eye(300)[0] > 0}
    )
    truth = replace(table.ground_truth, groups={"array": np.repeat(["é", ""], 150)}, names=np.arange(300).astype(str))
    results = ModelResults("msp", truth.labels, own, SplitPredictions(own, {"far": own}))
    return StoredPredictions(truth, results, external={"array": PredictionTable(replace(truth, source="array"), own)})


def test_every_column_comes_back(stored):
    np.testing.assert_equal(asdict(unpack(pack({"": stored}))[""]), asdict(stored))


@pytest.mark.parametrize("share", [0, 0.01, 0.5, 0.99])
def test_a_file_that_is_cut_short_is_named(stored, share):
    packed = pack({"": stored})
    with pytest.raises(DamagedPredictions, match="s3://bucket/file is damaged"):
        unpack(packed[: int(share * len(packed))], "s3://bucket/file")


def test_a_file_of_an_earlier_release_opens_with_defaults_for_what_it_lacks():
    file = min((Path(__file__).parents[2] / "formats/2/sweeps/tiny/trials").glob("*/predictions-*.npz"))
    run = unpack(file.read_bytes())[""]
    assert run.table.probabilities.shape == (81, 3)
    assert (run.external, run.ground_truth.groups, run.calibration) == ({}, {}, None)
