"""Commands for a trained model: pull and evaluate."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from orchestrator.cli.options import DEFAULT_STORE, AsJson, StoreUri, SweepName
from orchestrator.cli.output import check_writable, command, errors, print_json, results, write_csv
from orchestrator.cli.tables import table
from orchestrator.store import open_store


def pull(
    name: SweepName,
    to: Annotated[Path, Option(help="The folder to write.")],
    model: Annotated[str | None, Option(help="This model's winner. Left out, each goes into a subfolder.")] = None,
    trial: Annotated[str | None, Option(help="This trial's best epoch, winner or not.")] = None,
    store: StoreUri = DEFAULT_STORE,
    as_json: AsJson = False,
) -> None:
    """Copy the best checkpoint, verified, into a folder that stands on its own."""
    from orchestrator import pulling
    from orchestrator.records import Records

    cards = pulling.pull(Records(open_store(store), name), to, model, trial)
    console = errors if as_json else results
    for folder, card in cards.items():
        note = " It is only the best so far: the sweep has not finished." if card.provisional else ""
        console.print(f"Pulled {card.trial}, epoch {card.epoch}, to {folder}.{note}", soft_wrap=True)
    console.print(f"Next: {command('evaluate', str(list(cards)[-1]))}", soft_wrap=True)
    if as_json:
        pulled = {c.model: {"path": str(f), "trial": c.trial, "provisional": c.provisional} for f, c in cards.items()}
        print_json({"models": pulled})


def evaluate(
    folder: Annotated[Path, Argument(metavar="DIR", help="A pulled model.")],
    split: Annotated[Literal["val", "test"], Option(help="Which part of its data to score.")] = "test",
    data: Annotated[Path | None, Option(help="Where its data is now, if it has moved.")] = None,
    predictions: Annotated[Path | None, Option(help="Write a row for each image to this CSV file.")] = None,
    as_json: AsJson = False,
) -> None:
    """Score a pulled model."""
    from trainables.card import read_card

    card = read_card(folder)
    check_writable(predictions)

    from trainables.model import Model, recorded_split

    model = Model.load(folder)
    scored, every_ood_set = recorded_split(card, split, data)
    evaluation = model.evaluate(scored, split)
    metrics = {name: v for name, v in evaluation.metrics.items() if every_ood_set or name != f"{split}/ood/auroc"}
    if predictions:
        images, p, scores = scored.images, evaluation.predictions.probabilities, evaluation.predictions.scores
        columns = {
            "image": list(images.names),
            "label": [card.classes[label] for label in images.labels],
            "predicted": [card.classes[label] for label in p.argmax(axis=1)],
            **{f"p_{name}": p[:, number].tolist() for number, name in enumerate(card.classes)},
            **{name: values.tolist() for name, values in scores.items()},
        }
        write_csv(predictions, list(columns), zip(*columns.values(), strict=True))
    if as_json:
        print_json({"metrics": metrics})
        return
    rows = table(f"{card.trial} on {len(scored.images):,} images", "")
    for name, value in metrics.items():
        rows.add_row(name, f"{value:.4f}")
    results.print(rows)
