"""All that it takes to run the sweep again."""

from collections.abc import Iterator

from orchestrator.report.blocks import Block, Code, Fold, Items, section
from orchestrator.report.results import Results
from search_spaces.documents import to_yaml


@section("repeating", "Repeating it")
def repeating(results: Results) -> Iterator[Block]:
    record = results.record
    versions = ", ".join(f"{name} {version}" for name, version in record.versions.items())
    fingerprints = [f"Fingerprint of {name}: {fingerprint}" for name, fingerprint in record.fingerprints.items()]
    hashes = [f"SHA-256 of {name}: {sha256}" for name, sha256 in record.backbones.items()]
    yield Fold("Versions and fingerprints", [Items([f"Versions: {versions}", *fingerprints, *hashes])])
    yield Fold("The resolved sweep", [Code(to_yaml(record.document))])
