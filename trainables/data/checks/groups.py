"""Refuses a group that the data does not have."""

from collections.abc import Sequence

from trainables.data.importers.catalog import Catalog
from trainables.data.sheets.groups import MOST_VALUES, groups_of
from trainables.data.sheets.words import folded
from trainables.errors import InputError, suggestion


def check_groups(catalog: Catalog, names: Sequence[str], origin: str) -> None:
    """Refuses a column that the user names in vain."""
    groups = groups_of(catalog.table) if names else {}
    for name in names:
        named = f"data.groups or search.fold_by names {name!r}"
        if name not in groups and folded(name) in map(folded, catalog.headers):
            raise InputError(f"{named}, but that column of {origin} is empty. Fill it in, or remove the name.")
        if name not in groups:
            advice = suggestion(name, catalog.headers) if catalog.headers else "List the images in a sheet that has it."
            raise InputError(f"{named}, but {origin} has no such column, and its images no such DICOM tag. {advice}")
        if (count := groups[name].nunique()) > MOST_VALUES:
            raise InputError(
                f"{named}, which has {count:,} different values in {origin}. The limit is {MOST_VALUES}. "
                "Add a column that puts them into a few bands, and name that."
            )
