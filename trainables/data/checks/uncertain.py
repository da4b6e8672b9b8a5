"""An uncertain label may be trained on, as `uncertain` says, but it is never scored as a truth."""

from trainables.data.importers.catalog import Catalog
from trainables.data.importers.multilabel import marks_of, with_marks
from trainables.data.labels import uncertain_in
from trainables.tasks import UNKNOWN


def without_uncertain_truths(catalog: Catalog) -> Catalog:
    """Outside the training split such a finding becomes unknown, and an image whose class rests on one is left out."""
    uncertain = uncertain_in(catalog.table, len(catalog.classes)) & (catalog.table[["split"]] != "train").to_numpy()
    if not uncertain.any():
        return catalog
    if not catalog.multilabel:
        return catalog.without(uncertain[:, 0], "its label is uncertain, and would be scored")
    catalog = with_marks(catalog, marks_of(catalog).mask(uncertain, UNKNOWN))
    return catalog.warn(f"{uncertain.sum():,} uncertain labels are not scored, and count as unknown outside training.")
