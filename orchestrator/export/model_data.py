"""The data that a pulled model is scored on, wherever that now is: at its path, on S3 or in the store."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from orchestrator.inputs.loading import find_code
from orchestrator.inputs.mirror import mirrored
from orchestrator.inputs.staging import on_this_machine, staged_inputs
from orchestrator.records.storage import Records
from orchestrator.store import DEFAULT_STORE, open_store
from trainables.data.checks.copies import originals_of
from trainables.data.dataset import ImageSet, Split, TrainingData
from trainables.data.labels import uncertain_in
from trainables.data.locate import ChangedData
from trainables.data.new_sets import labelled_set, unlabelled_set
from trainables.data.prepared import Prepared
from trainables.data.table import ImageTable, SweepTable, resplit_name
from trainables.errors import InputError, JemsweepError, some
from trainables.inference.manifest import TABLE, ModelManifest, verified
from trainables.migrations.tables import preparation_for
from trainables.settings.references import is_reference
from trainables.settings.sources import Data, Source

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ModelData:
    """Finds a model's own splits by its table, and reads other sets as the model was trained to read them."""

    manifest: ModelManifest
    folder: Path
    allow_code: bool
    store: str | None

    def split(self, name: str, path: str | None = None, ood: Mapping[str, str] | None = None) -> tuple[Split, bool]:
        """The split on which the sweep scored the model, or else the set at `path`, with more OOD sets.

        Also says whether all of the sweep's own OOD sets are still there.
        """
        if not path:
            split, has_every_ood_set = self._recorded(self.own(), name)
        elif prepared := self._moved_to(path):
            split, has_every_ood_set = self._recorded(prepared, name)
        else:
            split, has_every_ood_set = self._another(path, name), True
        added = {key: self._added_ood(key, ood_path) for key, ood_path in (ood or {}).items()}
        return replace(split, ood=split.ood | added), has_every_ood_set

    def trainings(self) -> list[TrainingData]:
        """What the model was trained and validated on; for an ensemble, what each member was."""
        manifest, prepared = self.manifest, self.own()
        return [prepared.for_trial(one.repeat, one.fold).training(manifest.data.fraction) for one in manifest.trained]

    def site(self, path: str) -> ImageTable:
        """A set's labelled images, to calibrate on. Those that it has set aside for testing stay aside."""
        if prepared := self._moved_to(path):
            log.warning("%s is the data that the model was trained with, so only its validation part is used.", path)
            data = prepared.for_trial(self.manifest.repeat, self.manifest.fold).data
            return replace(data, rows=data.rows[data.rows["split"] == "val"])
        table = self._other_labelled(path)
        for_testing = table.rows["split"] == "test"
        if not for_testing.all():
            table = _without(table, for_testing, path, "they are its test part")
        return self._new_to_it(table, path, ["train"])

    def own(self) -> Prepared:
        """From where the sweep read it, or else from the store's copy."""
        manifest = self.manifest
        if any(source.missing() for source in (manifest.data, *manifest.ood.values())):
            with suppress(JemsweepError):
                records = Records(open_store(self.store or DEFAULT_STORE), manifest.sweep)
                inputs = staged_inputs(records)
                if inputs and manifest.model in inputs.prepared:
                    return self._verified(on_this_machine(records, inputs, manifest.model).first)
        if gone := manifest.data.missing():
            raise InputError(f"The model's data is no longer at {gone}. Say where it is now with --data PATH.")
        try:
            return self._found_at(manifest.data)
        except ChangedData as error:
            raise InputError(f"{error} Say where the model's data is now, or name another set, with --data.") from None

    @cached_property
    def _table(self) -> SweepTable | None:
        """Without it the data is read anew, and the fingerprints tell whether that gave the same table."""
        sha256 = self.manifest.table
        return SweepTable.unpack(verified(self.folder / TABLE, sha256).read_bytes()) if sha256 else None

    def _moved_to(self, path: str) -> Prepared | None:
        """The model's own data, if that is what lies there."""
        try:
            return self._found_at(replace(self.manifest.data, path=path, images=self._images_folder))
        except InputError:
            return None

    @property
    def _is_at_hand(self) -> bool:
        """Whether its own data can be read with no download."""
        sources = self.manifest.data, *self.manifest.ood.values()
        return not self.manifest.data.missing() and not any(
            path.startswith("s3://") for one in sources for path in one.paths
        )

    @property
    def _images_folder(self) -> str | None:
        """Where the training sheet's images were looked up, if that is still there."""
        folder = self.manifest.data.images
        return folder if folder and (folder.startswith("s3://") or Path(folder).exists()) else None

    def _found_at(self, data: Data) -> Prepared:
        """With those of the OOD sets that are still where they were."""
        manifest, preprocessing = self.manifest, self.manifest.preprocessing
        ood = {key: source for key, source in manifest.ood.items() if not source.missing()}
        code = [path for source in (data, *ood.values()) for path in source.paths if is_reference(path)]
        if code and not self.allow_code:
            raise InputError(f"The model's data comes from your own code ({some(code)}). To run it, add --allow-code.")

        data = replace(mirrored(data), size=preprocessing.size, channels=1 if preprocessing.channels == 1 else 3)
        ood = {key: mirrored(source) for key, source in ood.items()}
        preparation = preparation_for(manifest.reading)(data, ood, manifest.seed, self._table)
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
        if self._table:
            return prepared.with_resplits_of(self._table)
        return prepared.with_resplits(max(one.repeat for one in manifest.trained), manifest.folds, manifest.fold_by)

    def _recorded(self, prepared: Prepared, name: str) -> tuple[Split, bool]:
        manifest = self.manifest
        needed = [key for key, source in manifest.ood.items() if name == "test" or source.use == "search"]
        same = [key for key in needed if prepared.fingerprints.get(f"ood.{key}") == manifest.fingerprints[f"ood.{key}"]]
        for key in sorted(set(needed) - set(same)):
            log.warning("The OOD set %r has moved or changed, so it is left out, as is the mean over the sets.", key)

        if name == "val":
            prepared = prepared.for_trial(manifest.repeat, manifest.fold)
        else:
            test = replace(prepared.data, rows=prepared.data.rows[prepared.data.rows["split"] == "test"])
            prepared = prepared.with_set("data", self._not_calibrated_on(test, "the model's test split"))
        split = prepared.split(name)
        if same == needed:
            return split, True
        return replace(split, ood={key: split.ood[key] for key in same}, unsteered=()), False

    def _another(self, path: str, name: str) -> Split:
        table = self._other_labelled(path)
        in_split = table.rows["split"] == name
        scored = f"its own {name} part is" if in_split.any() else "all its images are"
        log.warning("%s is not the data that the model was trained with, so %s scored.", path, scored)
        table = replace(table, rows=table.rows[in_split]) if in_split.any() else table
        # The validation images chose the model, and its first calibration.
        table = self._not_calibrated_on(self._new_to_it(table, path, ["train", "val"]), path)
        return Split(table.images(classes=self.manifest.classes))

    def _new_to_it(self, table: ImageTable, path: str, splits: list[str]) -> ImageTable:
        """Without the images that are in these splits of the model's own data, or whose labels are uncertain.

        Its table knows the very files. Copies in another size or format are known only while its own data is at hand.
        """
        own, is_copy = self._table and self._table.data, pd.Series(False, table.rows.index)
        with suppress(InputError):
            own = self._found_at(self.manifest.data).data if self._is_at_hand else own
        if own and own.pixels:
            copies = originals_of(table, replace(own, rows=self._rows_in(own, splits)))
            is_copy[copies.index] = True
        if own:
            is_copy |= table.rows["digest"].isin(self._rows_in(own, splits)["digest"])
        else:
            log.warning("The model has no table, and its data is gone, so nothing tells whether it has seen %s.", path)
        table = _without(
            table, is_copy, path, f"the model was {'trained or chosen' if 'val' in splits else 'trained'} on them"
        )
        table = replace(table, rows=table.rows.assign(split="test"))
        is_uncertain = uncertain_in(table.rows, len(self.manifest.classes))[:, 0] & (not table.multilabel)
        return _without(table, is_uncertain, path, "their labels are uncertain")

    def _rows_in(self, data: ImageTable, splits: list[str]) -> pd.DataFrame:
        """Those that any of the model's trainings had in these splits."""
        names = [f"split/{resplit_name(one.repeat, one.fold)}" for one in self.manifest.trained]
        columns = [name if name in data.rows else "split" for name in names]
        return data.rows[data.rows[columns].isin(splits).any(axis=1)]

    def _not_calibrated_on(self, table: ImageTable, path: str) -> ImageTable:
        was_used = table.rows["digest"].isin(self.manifest.calibrated_on)
        return _without(table, was_used, path, "the model was calibrated on them")

    def _other_labelled(self, path: str) -> ImageTable:
        if is_reference(path):
            find_code(str(Path.cwd()))
        source = _like(self.manifest.data, path)
        try:
            table = self._labelled(source)
        except InputError as error:
            if not self._images_folder:
                raise
            try:  # a sheet that has no images beside it may name more in the training sheet's folder
                table = self._labelled(replace(source, images=self._images_folder))
            except InputError:
                raise error from None
        self._report(table, path)
        return table

    def _labelled(self, source: Source) -> ImageTable:
        manifest = self.manifest
        # An array's digest covers its range as the table has it, in which a whole number has stayed whole.
        detected = manifest.preprocessing.detected_range and self._table and self._table.data.pixel_range
        preprocessing = replace(
            manifest.preprocessing, detected_range=detected or manifest.preprocessing.detected_range
        )
        return labelled_set(
            mirrored(source), preprocessing, manifest.classes, manifest.multilabel, manifest.data.groups
        )

    def _added_ood(self, name: str, path: str) -> ImageSet:
        """One of the sweep's own OOD sets, by its name or its path, is read as the sweep read it."""
        preprocessing = self.manifest.preprocessing
        own_sets = {key: source for key, source in self.manifest.ood.items() if source.paths}
        by_path = (source for source in own_sets.values() if Path(source.paths[0]) == Path(path).absolute())
        own = next(by_path, own_sets.get(name))
        if own:
            source = replace(_like(own, path), classes=own.classes)
            if own.images and not own.missing():
                source = replace(source, images=own.images)
            preprocessing = replace(
                preprocessing, pixel_range=own.pixel_range, detected_range=None, range_per_file=own.range_per_file
            )
            preprocessing = replace(preprocessing, fit=own.fit or preprocessing.fit)
        else:
            source = _like(self.manifest.data, path)
        table = unlabelled_set(mirrored(source), preprocessing)
        self._report(table, path)
        return table.images()

    def _report(self, table: ImageTable, path: str) -> None:
        for reason, count in table.dropped.items():
            log.warning("Left out %d of %s: %s.", count, path, reason)


def _without(table: ImageTable, which: pd.Series | np.ndarray, path: str, reason: str) -> ImageTable:
    rows = table.rows[~which]
    if rows.empty:
        raise InputError(f"No image of {path} is left to use, since {reason}. Name other images with --data.")
    if which.any():
        log.warning("Left out %d of %s: %s.", which.sum(), path, reason)
    return replace(table, rows=rows)


def _like(source: Source, path: str) -> Source:
    """Another path, read with the same options. What names the first one's own files and classes is left out."""
    options = {field.name: source.at(field.name) for field in fields(Source)}
    return replace(Source(**options), path=path, images=None, classes=None, patient_pattern=None)
