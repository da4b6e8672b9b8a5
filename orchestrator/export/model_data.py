"""A pulled model's own data, wherever that now is: at its path, on S3 or in the store."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from orchestrator.inputs.mirror import mirrored
from orchestrator.inputs.staging import on_this_machine, staged_inputs
from orchestrator.records.storage import Records
from orchestrator.store import DEFAULT_STORE, open_store
from trainables.data.dataset import Split, TrainingData
from trainables.data.locate import ChangedData
from trainables.data.prepared import Prepared
from trainables.data.table import ImageTable, SweepTable, resplit_name
from trainables.errors import InputError, JemsweepError, some
from trainables.inference.manifest import TABLE, ModelManifest, verified
from trainables.migrations.tables import preparation_for
from trainables.settings.parsing import parse_training
from trainables.settings.references import is_reference
from trainables.settings.sources import UNLABELLED, Data, Ood

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ModelData:
    """Finds a model's own images and splits by its table."""

    manifest: ModelManifest
    folder: Path
    allow_code: bool
    store: str | None

    def split(self, name: str, prepared: Prepared | None = None) -> tuple[Split, bool]:
        """The split on which the sweep scored the model, and whether all of its OOD sets are still there."""
        manifest, prepared = self.manifest, prepared or self.own()
        needed = [key for key, source in manifest.ood.items() if name == "test" or source.use == "search"]
        same = [key for key in needed if prepared.fingerprints.get(f"ood.{key}") == manifest.fingerprints[f"ood.{key}"]]
        for key in sorted(set(needed) - set(same)):
            log.warning("The OOD set %r has moved or changed, so it is left out, as is the mean over the sets.", key)

        if name == "val":
            prepared = prepared.for_trial(manifest.repeat, manifest.fold)
        else:
            test = replace(prepared.data, rows=prepared.data.rows[prepared.data.rows["split"] == "test"])
            prepared = prepared.with_set("data", self.not_calibrated_on(test, "the model's test split"))
        split = prepared.split(name)
        if same == needed:
            return split, True
        return replace(split, ood={key: split.ood[key] for key in same}, unsteered=()), False

    def not_calibrated_on(self, table: ImageTable, path: str) -> ImageTable:
        was_used = table.rows["digest"].isin(self.manifest.calibrated_on)
        return without(table, was_used, path, "the model was calibrated on them")

    def seen_in(self, splits: list[str]) -> ImageTable | None:
        """The images that any of the model's trainings had in these splits, if anything tells."""
        if not (data := self._at_hand):
            return None
        names = [f"split/{resplit_name(one.repeat, one.fold)}" for one in self.manifest.trained]
        columns = [name if name in data.rows else "split" for name in names]
        return replace(data, rows=data.rows[data.rows[columns].isin(splits).any(axis=1)])

    def unlabelled_digests(self) -> set[str]:
        """Of the images of `data.unlabelled`, if the model has learnt from them."""
        has_learnt = self.manifest.data.unlabelled and parse_training(self.manifest.settings).uses_unlabelled
        return set(self.table.sets[UNLABELLED].rows["digest"]) if has_learnt and self.table else set()

    def trainings(self) -> list[TrainingData]:
        """What the model was trained and validated on; for an ensemble, what each member was."""
        manifest, prepared = self.manifest, self.own()
        splits = (prepared.for_trial(one.repeat, one.fold) for one in manifest.trained)
        return [one.training(manifest.data.fraction, manifest.data.labelled) for one in splits]

    def own(self) -> Prepared:
        """From where the sweep read it, or else from the store's copy."""
        manifest = self.manifest
        if any(source.missing() for source in (manifest.data, *manifest.ood.values())):
            with suppress(JemsweepError):
                records = Records(open_store(self.store or DEFAULT_STORE), manifest.sweep)
                inputs = staged_inputs(records, records.read_sweep().staged)
                if inputs and manifest.model in inputs.prepared:
                    return self._verified(on_this_machine(records, inputs, manifest.model).first)
        if gone := manifest.data.missing():
            raise InputError(f"The model's data is no longer at {gone}. Say where it is now with --data PATH.")
        try:
            return self._found_at(manifest.data, manifest.ood)
        except ChangedData as error:
            raise InputError(f"{error} Say where the model's data is now, or name another set, with --data.") from None

    @cached_property
    def table(self) -> SweepTable | None:
        """Without it the data is read anew, and the fingerprints tell whether that gave the same table."""
        sha256 = self.manifest.table
        return SweepTable.unpack(verified(self.folder / TABLE, sha256).read_bytes()) if sha256 else None

    def moved_to(self, path: str) -> Prepared | None:
        """The model's own data, if that is what lies there."""
        try:
            return self._found_at(replace(self.manifest.data, path=path, images=self.images_folder), self.manifest.ood)
        except InputError:
            return None

    @property
    def images_folder(self) -> str | None:
        """Where the training sheet's images were looked up, if that is still there."""
        folder = self.manifest.data.images
        return folder if folder and (folder.startswith("s3://") or Path(folder).exists()) else None

    def _found_at(self, data: Data, ood: Mapping[str, Ood]) -> Prepared:
        """With those of the OOD sets that are still where they were."""
        manifest, preprocessing = self.manifest, self.manifest.preprocessing
        ood = {key: source for key, source in ood.items() if not source.missing()}
        code = [path for source in (data, *ood.values()) for path in source.paths if is_reference(path)]
        if code and not self.allow_code:
            raise InputError(f"The model's data comes from your own code ({some(code)}). To run it, add --allow-code.")

        data = replace(mirrored(data), size=preprocessing.size, channels=1 if preprocessing.channels == 1 else 3)
        ood = {key: mirrored(source) for key, source in ood.items()}
        preparation = preparation_for(manifest.reading)(data, ood, manifest.seed, self.table)
        prepared = replace(preparation.labelled(), robust=manifest.robust)
        for name in ood:
            with suppress(ChangedData):
                prepared = prepared.with_set(f"ood.{name}", preparation.ood_set(name, prepared))
        for notice in preparation.notices:
            log.warning(notice)
        return self._verified(prepared)

    def _verified(self, prepared: Prepared) -> Prepared:
        """With the splits of the model's repeats or folds, if it is the data that the model was trained with."""
        manifest = self.manifest
        if prepared.data.fingerprint != manifest.fingerprints["data"]:
            raise ChangedData(
                f"{manifest.data.paths[0]} is not the data that this model was trained with: images or labels differ, "
                "or are now read in another way."
            )
        if self.table:
            return prepared.with_resplits_of(self.table)
        return prepared.with_resplits(max(one.repeat for one in manifest.trained), manifest.folds, manifest.fold_by)

    @cached_property
    def _at_hand(self) -> ImageTable | None:
        """Its labelled images if they can be read with no download, and else just their table."""
        data = self.manifest.data
        held_out = {key: source for key, source in self.manifest.ood.items() if source.classes and not source.paths}
        if not data.missing() and not any(path.startswith("s3://") for path in data.paths):
            with suppress(InputError):
                return self._found_at(data, held_out).data
        return self.table.data if self.table else None


def without(table: ImageTable, which: pd.Series | np.ndarray, path: str, reason: str) -> ImageTable:
    rows = table.rows[~which]
    if rows.empty:
        raise InputError(f"No image of {path} is left to use, since {reason}. Name other images.")
    if which.any():
        log.warning("Left out %d of %s: %s.", which.sum(), path, reason)
    return replace(table, rows=rows)
