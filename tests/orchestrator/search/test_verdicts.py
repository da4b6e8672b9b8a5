import pytest
from scipy import stats

from orchestrator.records.sweep import SweepRecord
from orchestrator.search.advice import paired_lead, verdicts
from tests.samples import tiny_sweep, trial


def said(trials, search, **fields):
    document = tiny_sweep(models={"jem": {"method": "jem"}}, search=search).document
    blank = {"id": "", "created": 0, "state": "finished", "classes": (), "shapes": {}, "fingerprints": {}}
    return " ".join(verdicts(SweepRecord(document=document, versions={}, **blank, **fields), trials))


def trained(number, *scores):
    """A trial and its repeats."""
    return [trial(number, [score], repeat=repeat) for repeat, score in enumerate(scores)]


def test_a_leads_interval_is_that_of_a_paired_t_test():
    scores, others = [0.91, 0.95, 0.90, 0.93], [0.90, 0.91, 0.91, 0.90]
    lead, margin = paired_lead(scores, others)
    assert (lead - margin, lead + margin) == pytest.approx(stats.ttest_rel(scores, others).confidence_interval())


def test_finalists_say_when_the_winner_changes_and_when_the_lead_is_noise():
    close = said([*trained(0, 0.95, 0.90, 0.91), *trained(1, 0.94, 0.93, 0.92)], {"finalists": 2})
    assert "jem-001 0.9300, jem-000 0.9200" in close
    assert "the winner changed from jem-000 to jem-001" in close
    assert "the lead of jem-001 over jem-000 is within the noise: 0.0100 ± 0.0497" in close
    clear = said([*trained(0, 0.95, 0.94, 0.96), *trained(1, 0.85, 0.85, 0.86)], {"finalists": 2})
    assert "noise" not in clear
    assert "changed" not in clear


@pytest.mark.parametrize(("second", "is_noise"), [(0.899, True), (0.85, False)])
def test_without_repeats_the_size_of_the_validation_set_says_what_is_noise(second, is_noise):
    overview = {"splits": {"val": {"images": 500, "per_class": {"a": 250, "b": 250}}}}
    text = said([trial(0, [0.9]), trial(1, [second])], {}, overview=overview)
    assert ("is within the noise: 0.0010, where the validation set's size alone gives ± 0.0143" in text) == is_noise
    assert bool(text) == is_noise
