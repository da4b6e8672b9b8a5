"""One HTML file that says which model can be trusted, and how sure that is. It is made from the store alone.

results (who is compared, with intervals) → answer, tables, charts, pictures → page
"""

import hashlib
from collections.abc import Collection

from orchestrator.records import Records, SweepRecord, Trial
from orchestrator.report.page import Report
from orchestrator.report.results import Results

__all__ = ["Report", "Results", "store_report"]


def store_report(records: Records, record: SweepRecord, trials: Collection[Trial]) -> str:
    """With patients' images and without, and its tables. Returns its hash."""
    report = Report(Results(records, record, trials))
    for name, text in report.sheets().items():
        records.store.write(records.key("report", name), text)
    for images in (False, True):
        records.store.write(records.report_key(images), page := report.html(images))
    return hashlib.sha256(page).hexdigest()[:32]
