"""Do the 95% intervals cover the truth 95% of the time, and how often are equal groups said to differ?

    python benchmarks/intervals.py [RUNS]

Each run draws a test set. A patient has one to four images, which share the label and most of the score. The truth is
the metric on a million patients of the same population.
"""

import sys
from dataclasses import dataclass

import numpy as np

from trainables.evaluation import figures, metrics
from trainables.evaluation.bootstrap import Estimate
from trainables.evaluation.predictions import Predictions
from trainables.evaluation.subgroups import breakdown
from trainables.evaluation.table import GroundTruth, PredictionTable

SHOWN = ("auroc", "ap", "accuracy", "sensitivity", "specificity", "ppv", "brier", "ece", "slope", "intercept", "oe")
GROUPS = {"sex": (0.5, 0.5), "age": (0.1, 0.3, 0.4, 0.2)}  # each group's share of the patients
SHARED = 0.8  # of the scores' variance lies between patients


@dataclass(frozen=True)
class Population:
    """Patients with one finding, and a model of them."""

    patients: int  # in a test set
    prevalence: float
    separation: float  # between the scores of the ill and of the well, in standard deviations
    calibrated: bool = False  # or else too sure of itself, with risks that are too high

    @property
    def thresholds(self) -> np.ndarray:
        """With a sensitivity of 0.85."""
        return np.exp(self.log_probabilities(np.array([self.separation - 1.0364])))[0] * [np.nan, 1]

    def log_probabilities(self, scores: np.ndarray) -> np.ndarray:
        true_logits = self.separation * (scores - self.separation / 2) + np.log(self.prevalence / (1 - self.prevalence))
        logits = true_logits if self.calibrated else 1.5 * true_logits + 0.3
        return -np.logaddexp(0, np.stack([logits, -logits], axis=1))

    def draw(self, seed: int, patients: int) -> tuple[PredictionTable, PredictionTable]:
        """The tables of the model, and of a noisier one, on the same images."""
        random = np.random.default_rng(seed)
        patient_of = np.arange(patients).repeat(random.integers(1, 5, patients))
        ill = (random.random(patients) < self.prevalence)[patient_of]
        own_noise, more_noise = random.normal(size=(2, len(ill)))
        shared_noise = random.normal(size=patients)[patient_of]
        scores = self.separation * ill + SHARED**0.5 * shared_noise + (1 - SHARED) ** 0.5 * own_noise
        groups = {
            column: random.choice(list("abcd")[: len(shares)], patients, p=shares)[patient_of]
            for column, shares in GROUPS.items()
        }
        truth = GroundTruth(ill.astype(int), patient_of, groups=groups, source=str(seed), positive=1)
        model, noisier = (Predictions(self.log_probabilities(own), {}) for own in (scores, scores + more_noise / 2))
        return PredictionTable(truth, model), PredictionTable(truth, noisier)


POPULATIONS = {
    "300 patients, 40% ill, AUROC .86": Population(300, 0.4, 1.5),
    "400 patients, 60% ill, AUROC .97": Population(400, 0.6, 2.7),
    "400 patients, 50% ill, AUROC .998": Population(400, 0.5, 4.1),
    "800 patients, 5% ill, AUROC .80, calibrated": Population(800, 0.05, 1.2, calibrated=True),
    "80 patients, 40% ill, AUROC .86": Population(80, 0.4, 1.5),
}


def simulate(population: Population, runs: int) -> dict[str, float]:
    """The share of runs in which each interval covers the truth, and in which a gap is pointed out."""
    thresholds = population.thresholds
    truth, noisier_truth = (figures.metrics_of(table, thresholds) for table in population.draw(runs, 1_000_000))
    truth["paired AUROC"] = truth["auroc"] - noisier_truth["auroc"]

    outcomes: dict[str, list[bool]] = {name: [] for name in (*SHOWN, "paired AUROC", "false gap")}
    for seed in range(runs):
        table, noisier = population.draw(seed, population.patients)
        estimates = figures.estimates_of(table, thresholds)
        _, p, positive = noisier.against_rest(1)
        noisier_area = Estimate.of(metrics.weighted_auroc(p, positive, table.ground_truth.resamples))
        estimates["paired AUROC"] = estimates["auroc"] - noisier_area
        for name in estimates.keys() & outcomes.keys():
            low, high = estimates[name].interval()
            outcomes[name].append(low <= truth[name] <= high)
        if seed < runs // 3:  # since six groups take several times as long
            outcomes["false gap"].append(bool(breakdown(table, thresholds).gaps))
    return {name: float(np.mean(each)) for name, each in outcomes.items()}


if __name__ == "__main__":
    runs = int(sys.argv[1]) if sys.argv[1:] else 600
    print(f"{runs} runs each, so a share of 95% is itself unsure by {196 * (0.95 * 0.05 / runs) ** 0.5:.1f} points.")
    print(f"False gaps are counted in {runs // 3} of them.")
    for name, population in POPULATIONS.items():
        shares = simulate(population, runs)
        print(f"{name}:", ", ".join(f"{metric} {share:.1%}" for metric, share in shares.items()), flush=True)
