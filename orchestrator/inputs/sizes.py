"""The size at which a model's images are read, where the sweep gives none."""

from orchestrator.records.sweep import SweepRecord
from search_spaces.schema import SweepConfig
from trainables.data.importers import arrays
from trainables.data.importers.request import Labelling, Request
from trainables.settings.sources import Data


def kept_sizes(sweep: SweepConfig, started: SweepRecord | None) -> dict[str, int]:
    """For each model, the size that the sweep gives it, or else the one that it began with."""
    begun = {name: shape[1] for name, shape in started.shapes.items()} if started else {}
    return {name: size for name, model in sweep.models.items() if (size := model.data.size or begun.get(name))}


def with_kept_sizes(sweep: SweepConfig, started: SweepRecord | None) -> SweepConfig:
    """The sweep with those sizes written in, for an estimate, which is made without its record."""
    document = sweep.document
    for name, size in kept_sizes(sweep, started).items():
        document["models"][name].setdefault("data", {})["size"] = size
    return SweepConfig.parse(document)


def holds_files(data: Data) -> bool:
    """Arrays have a size of their own. Data that is missing is neither, so that no weights are fetched for it."""
    return not data.missing() and not arrays.fits(Request(data, Labelling.NONE))
