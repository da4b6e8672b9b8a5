"""What do unlabelled images buy? The preset `xray`'s models and a frozen backbone, with few labels and with all.

    python benchmarks/few_labels.py data.path=pneumoniamnist.npz search.trials=2

Each seed is one sweep, with other labelled patients. Running it again goes on where it stopped. All models take as many
steps with few labels as with all, and validation keeps its labels. `jem-alone` is the JEM with the same labelled
patients and without the others' images. The other arguments are overrides of the preset, whose model `frozen` is that
of `transfer`.
"""

import argparse
import json
from typing import Any

import pandas as pd
from scipy import stats

import jemsweep
from orchestrator.inputs.loading import load_inputs
from search_spaces.documents import read_document
from search_spaces.loading import PRESETS, load_sweep

METRICS = ("test/auroc", "test/accuracy", "test/ece", "test/ood/auroc")
ALL = "all"


def study(overrides: list[str], seed: int, budgets: list[str]) -> dict[str, Any]:
    """A sweep that has each model once for each number of labels, as MODEL-at-NUMBER."""
    transfer = read_document(PRESETS["transfer"])
    frozen = transfer["models"]["frozen"] | {"data": transfer["data"]}
    preset = load_sweep("xray", [f"models.frozen={json.dumps(frozen)}", "search.repeats=0", *overrides, f"seed={seed}"])
    document, models = preset.document, {}
    prepared = load_inputs(preset).first
    for budget in budgets:
        data = {} if budget == ALL else {"labelled": int(budget)}
        for name, model in document["models"].items():
            own = model.get("data", {}) | data
            models[f"{name}-at-{budget}"] = model | {"data": own}
            if name == "jem" and data:
                # A fraction takes the patients in the same order, and leaves the others out altogether.
                kept, hidden = prepared.labelled_and_hidden(labelled=int(budget))
                fraction = float(prepared.data.rows["before"][kept].max()) + 1e-9
                steps = preset.models[name].space.lowest_and_highest()[0].steps(int((kept | hidden).sum()))
                models[f"jem-alone-at-{budget}"] = model | {"data": own | {"fraction": fraction}, "epoch_steps": steps}
    return document | {"name": f"few-labels-{seed}", "models": models}


def winners(sweep: jemsweep.Sweep) -> pd.DataFrame:
    rows = sweep.trials.loc[list(sweep.best.values())]
    names = rows["model"].str.extract("(?P<model>.+)-at-(?P<labels>.+)")
    return names.join(rows.filter(METRICS))


def lead(differences: pd.Series) -> str:
    """The mean over the seeds, with its 95% t interval."""
    differences = differences.dropna()
    if len(differences) < 2:
        return f"{differences.mean():+.3f}"
    low, high = stats.ttest_1samp(differences, 0).confidence_interval()
    return f"{differences.mean():+.3f} ({low:+.3f} to {high:+.3f})"


def report(results: pd.DataFrame) -> None:
    by_model = results.drop(columns="seed").groupby(["labels", "model"], sort=False)
    print(by_model.agg(["mean", "std"]).round(3).to_string())
    print("\nThe JEM's lead in test AUROC, paired by seed:")
    for labels, rows in results.groupby("labels", sort=False):
        areas = rows.pivot_table("test/auroc", "seed", "model")
        for rival in areas.columns.drop("jem") if "jem" in areas else ():
            print(f"{labels:>6} labels, over {rival}: {lead(areas['jem'] - areas[rival])}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("overrides", nargs="+", metavar="KEY=VALUE")
    parser.add_argument("--labels", default=f"40,200,{ALL}", help="numbers of labelled patients, joined by commas")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--store", help="where the sweeps are kept")
    arguments = parser.parse_args()
    each = []
    for seed in range(arguments.seeds):
        finished = jemsweep.run(study(arguments.overrides, seed, arguments.labels.split(",")), store=arguments.store)
        each.append(winners(finished).assign(seed=seed))
    report(pd.concat(each))
