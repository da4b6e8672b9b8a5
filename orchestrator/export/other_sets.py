"""Sets that are not a pulled model's own. They are read as it reads images, and lose the images that it has seen."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path

from orchestrator.export.model_data import ModelData, without
from orchestrator.inputs.loading import find_code
from orchestrator.inputs.mirror import mirrored
from trainables.data.checks.copies import originals_of
from trainables.data.checks.leaks import familiar_in
from trainables.data.dataset import ImageSet, Split
from trainables.data.labels import uncertain_in
from trainables.data.new_sets import labelled_set, unlabelled_set
from trainables.data.table import ImageTable
from trainables.errors import InputError
from trainables.inference.manifest import ModelManifest
from trainables.settings.references import is_reference
from trainables.settings.sources import External, Source

log = logging.getLogger(__name__)

SEEN = ["train", "val"]  # the validation images chose the model, and its first calibration


@dataclass(frozen=True)
class OtherSets:
    """What `evaluate --data`, `evaluate --ood` and `calibrate` are given."""

    manifest: ModelManifest
    data: ModelData

    def to_score(self, path: str, split: str, labels: Mapping[str, str]) -> Split:
        """That split of the set if it has one, and else all of it. `labels` leads from its names to the model's."""
        table = self._labelled_at(path, labels)
        in_split = table.rows["split"] == split
        scored = f"its own {split} part is" if in_split.any() else "all its images are"
        log.warning("%s is not the data that the model was trained with, so %s scored.", path, scored)
        table = replace(table, rows=table.rows[in_split]) if in_split.any() else table
        table = self.data.not_calibrated_on(self._certain(self._new_to_it(table, path, SEEN), path), path)
        return Split(table.images(classes=self.manifest.classes))

    def to_calibrate_on(self, path: str, labels: Mapping[str, str]) -> ImageTable:
        """The images that the set has put aside for testing stay aside, with all others of their patients."""
        if not labels and (prepared := self.data.moved_to(path)):
            log.warning("%s is the data that the model was trained with, so only its validation part is used.", path)
            data = prepared.for_trial(self.manifest.repeat, self.manifest.fold).data
            return replace(data, rows=data.rows[data.rows["split"] == "val"])
        table = self._labelled_at(path, labels)
        for_testing, units = table.rows["split"] == "test", table.rows["unit"]
        if not for_testing.all():
            table = without(table, for_testing, path, "they are its test part")
            of_tested_patients = units[~for_testing].isin(units[for_testing])
            table = without(table, of_tested_patients, path, "its test part has their patients")
        return self._certain(self._new_to_it(table, path, ["train"]), path)

    def ood(self, name: str, path: str) -> ImageSet:
        """One of the sweep's own OOD sets, by its name or its path, is read as the sweep read it."""
        preprocessing = self.manifest.preprocessing
        own_sets = {key: source for key, source in self.manifest.ood.items() if source.paths}
        by_path = (source for source in own_sets.values() if Path(source.paths[0]) == Path(path).absolute())
        if own := next(by_path, own_sets.get(name)):
            source = replace(_like(own, path), classes=own.classes, images=None if own.missing() else own.images)
            preprocessing = replace(
                preprocessing,
                pixel_range=own.pixel_range,
                detected_range=None,
                range_per_file=own.range_per_file,
                fit=own.fit or preprocessing.fit,
            )
        else:
            source = _like(self.manifest.data, path)
        table = unlabelled_set(mirrored(source), preprocessing)
        _report(table, path)
        return self._new_to_it(table, path, SEEN, is_foreign=True).images()

    def _new_to_it(self, table: ImageTable, path: str, splits: list[str], is_foreign: bool = False) -> ImageTable:
        """Without the images that are in these splits of the model's own data.

        Its table knows the very files. Copies in another size or format are known only while its own data is at hand.
        """
        seen = self.data.seen_in(splits)
        if not seen:
            log.warning("The model has no table, and its data is gone, so nothing tells whether it has seen %s.", path)
            return table
        is_seen = table.rows["digest"].isin({*seen.rows["digest"], *self.data.unlabelled_digests()})
        if seen.pixels:
            copies = familiar_in(table, seen) if is_foreign else originals_of(table, seen)
            is_seen |= table.rows.index.isin(copies.index)
        use = "trained or chosen" if "val" in splits else "trained"
        return without(table, is_seen, path, f"the model was {use} on them")

    def _certain(self, table: ImageTable, path: str) -> ImageTable:
        """As a test split, in which no uncertain label counts."""
        table = replace(table, rows=table.rows.assign(split="test"))
        is_uncertain = uncertain_in(table.rows, len(self.manifest.classes))[:, 0] & (not table.multilabel)
        return without(table, is_uncertain, path, "their labels are uncertain")

    def _labelled_at(self, path: str, labels: Mapping[str, str]) -> ImageTable:
        if is_reference(path):
            find_code(str(Path.cwd()))
        source = External(**vars(_like(self.manifest.data, path)), labels=dict(labels))
        try:
            table = self._labelled(source)
        except InputError as error:
            if not self.data.images_folder:
                raise
            try:  # a sheet that has no images beside it may name more in the training sheet's folder
                table = self._labelled(replace(source, images=self.data.images_folder))
            except InputError:
                raise error from None
        _report(table, path)
        return table

    def _labelled(self, source: Source) -> ImageTable:
        manifest = self.manifest
        # An array's digest covers its range as the table has it, in which a whole number has stayed whole.
        detected = manifest.preprocessing.detected_range and self.data.table and self.data.table.data.pixel_range
        preprocessing = replace(
            manifest.preprocessing, detected_range=detected or manifest.preprocessing.detected_range
        )
        return labelled_set(
            mirrored(source), preprocessing, manifest.classes, manifest.multilabel, manifest.data.groups
        )


def _report(table: ImageTable, path: str) -> None:
    for reason, count in table.dropped.items():
        log.warning("Left out %d of %s: %s.", count, path, reason)


def _like(source: Source, path: str) -> Source:
    """Another path, read with the same options. What names the first one's own files and classes is left out."""
    options = {field.name: source.at(field.name) for field in fields(Source)}
    return replace(Source(**options), path=path, images=None, classes=None, patient_pattern=None)
