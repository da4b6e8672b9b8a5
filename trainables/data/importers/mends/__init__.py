"""The steps that make a catalog right where its layout alone would mislead, in the order in which they are applied."""

from dataclasses import replace

from trainables.data.importers.mends import arrays, classes, findings, given_splits, masks, patients
from trainables.data.importers.request import Mends

MENDS = Mends(
    of_request=(
        given_splits.find_sheets_in_folder,
        given_splits.take_splits_from_sheet_names,
        given_splits.find_column_of_splits,
        findings.keep_every_finding_of_a_release,
    ),
    of_cells=(findings.with_joined_findings_parted,),
    of_catalog=(
        given_splits.with_every_sheet_used,
        masks.without_masks,
        classes.without_unlabelled,
        classes.with_one_spelling,
        given_splits.with_splits_from_paths,
        given_splits.with_splits_from_lists,
        given_splits.with_radiologists_labels_kept_out,
        patients.with_folders_as_patients,
        classes.with_clear_level_of_classes,
        arrays.with_filled_range,
    ),
)

# For the sets that a sweep takes in. Finding a stored table's images again needs no such check: their digests tell.
SWEEP_MENDS = replace(MENDS, of_catalog=(arrays.without_random_transforms, *MENDS.of_catalog))
