"""What was done, and all that it takes to do it again."""

from collections.abc import Iterator

from orchestrator.report.blocks import Block, Code, Fold, Items, Text, section
from orchestrator.report.results import Results
from search_spaces.documents import to_yaml


@section("repeating", "Repeating it")
def repeating(results: Results) -> Iterator[Block]:
    record = results.record
    yield Text(f"{results.test_reads} of this sweep’s jobs have read the test data.")
    versions = ", ".join(f"{name} {version}" for name, version in record.versions.items())
    fingerprints = [f"Fingerprint of {name}: {fingerprint}" for name, fingerprint in record.fingerprints.items()]
    hashes = [f"SHA-256 of {name}: {sha256}" for name, sha256 in record.backbones.items()]
    yield Fold("Versions and fingerprints", [Items([f"Versions: {versions}", *fingerprints, *hashes])])
    yield Fold("The resolved sweep", [Code(to_yaml(record.document))])
