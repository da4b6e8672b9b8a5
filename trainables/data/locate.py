"""Finds the images of a stored table by their content, whatever they are called now."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from os.path import commonpath
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from trainables.data.identify import identified, sheet_digest
from trainables.data.importers import read_catalog
from trainables.data.importers.catalog import Catalog, table_of
from trainables.data.importers.files import Files, is_image, walk
from trainables.data.labels import uncertain_in
from trainables.data.sheets.groups import GROUP
from trainables.data.sheets.words import folded
from trainables.data.table import ImageTable
from trainables.errors import InputError, some
from trainables.settings.sources import Source


class ChangedData(InputError):
    """Some images of a stored table are not at the source, or have been altered or given other labels."""


class Located(NamedTuple):
    """A stored table with its images."""

    catalog: Catalog  # has the stored rows, and in `found_as` the name by which each image is found now
    added: int  # how many more images the source lists than it did


def locate(table: ImageTable, source: Source, read: Callable[[], Catalog], groups: Sequence[str] = ()) -> Located:
    """`read` imports the source as a new sweep would. That tells where to look first, and gives any new `groups`."""
    rows = table.rows.assign(digest=table.rows["digest"].str.partition(" ")[0])  # an altered set's have more after it
    rows = rows.drop(columns=[name for name in rows if name.startswith(GROUP) and name[len(GROUP) :] not in groups])
    imported = None
    with suppress(InputError):  # the table needs no layout
        imported = read()

    missing = pd.Series(True, rows.index)
    for listing in _listings(table, source, imported):
        found = _same_images(rows, listing.table)
        missing = min(missing, found["image"].isna(), key=sum)
        if not missing.any():
            break
    else:
        names = f": {some(list(rows['image'][missing]), 3)}" if "image" in rows else ""
        raise ChangedData(f"{source.paths[0]} lacks {missing.sum():,} of its {len(rows):,} images{names}.")

    new_groups = [GROUP + name for name in groups if GROUP + name in found and GROUP + name not in rows]
    rows = rows.assign(found_as=found["image"], image=rows.get("image", found["image"])).join(found[new_groups])
    catalog = replace(
        listing, table=rows, dropped=Counter(table.dropped), warnings=table.warnings, pixel_range=table.pixel_range
    )
    if not imported:
        return Located(catalog, 0)
    _refuse_new_labels(table, rows, imported, source)
    return Located(
        catalog, max(len(imported.table) + imported.dropped.total() - len(rows) - sum(table.dropped.values()), 0)
    )


def _refuse_new_labels(table: ImageTable, rows: pd.DataFrame, imported: Catalog, source: Source) -> None:
    """Whoever corrects a label does not mean to go on with the old one.

    A class that is only renamed is no correction, and neither is a sheet that is as it was but is read in a new way.
    """
    if (rows["label"] == "").all() or (table.sheet_digest and table.sheet_digest == sheet_digest(source)):
        return
    now = imported.table[imported.table["digest"].isin(rows["digest"])]
    now = now[~uncertain_in(now, len(imported.classes)).any(axis=1)]  # whose labels depend on their split
    if not table.multilabel:
        now = now[now["label"].isin(rows["label"])]
    # An image that the table has may also stand under another label in a row that was left out.
    relabelled = now["image"][~_labelled(now).isin(_labelled(rows)).groupby(now["digest"]).transform("any")]
    if len(relabelled):
        raise ChangedData(
            f"{source.paths[0]} has other labels for {len(relabelled):,} images: {some(list(relabelled), 3)}."
        )


def _listings(table: ImageTable, source: Source, imported: Catalog | None) -> Iterator[Catalog]:
    """What the source's layout lists, and then every image that the source has."""
    if imported:
        yield imported
    paths = [Path(path).absolute() for path in source.paths]
    # The files of a sheet that is as it was may have been renamed. Any other sheet is taken at its word.
    if paths[0].is_dir():
        yield _every_file_in(paths[0])
    elif table.sheet_digest and table.sheet_digest == sheet_digest(source):
        yield _every_file_in(Path(source.images or commonpath([path.parent for path in paths])))
    else:
        whole = Source(path=source.path, images=source.images, columns=source.columns, views="all", keep_masks=True)
        yield identified(read_catalog(replace(whole, pixel_range=table.pixel_range), labelled=False))


def _every_file_in(folder: Path) -> Catalog:
    names = [name for name in walk(folder, strict=False) if is_image(folder / name)]
    return identified(Catalog(table_of(names), Files(folder)))


def _same_images(rows: pd.DataFrame, listed: pd.DataFrame) -> pd.DataFrame:
    """For each row, the listed row with its content. Identical images are paired in order, as far as they go."""
    listed = listed.astype({"digest": object})
    last_copy = rows["digest"].map(listed["digest"].value_counts() - 1).fillna(0).astype(int)
    copy = rows.groupby("digest").cumcount().clip(upper=last_copy)
    by_content = listed.set_index(["digest", listed.groupby("digest").cumcount()])
    return by_content.reindex(pd.MultiIndex.from_arrays([rows["digest"], copy])).set_axis(rows.index)


def _labelled(rows: pd.DataFrame) -> pd.Series:
    return rows["digest"] + " " + rows["label"].map(folded).astype(str)
