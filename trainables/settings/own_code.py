"""The user's own modules: those that references name, and those that these import. Finding them runs none of them."""

import ast
import hashlib
import logging
import re
import sys
import warnings
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import resolve_name, spec_from_file_location
from pathlib import Path
from types import CodeType
from typing import Self

from trainables.errors import some

log = logging.getLogger(__name__)

PACKAGES = ("jemsweep", "orchestrator", "search_spaces", "trainables")
NOT_OWN = {
    *PACKAGES,
    *("torch", "torchvision", "timm", "transformers", "numpy", "scipy", "sklearn", "optuna", "__main__"),
    *sys.stdlib_module_names,
}
INSTALLED = {"site-packages", "dist-packages"}
COPY_OF = b"\n# This copy lacks a secret. The hash of its original is "


@dataclass(frozen=True)
class Module:
    """A module's text, as it was when it was read."""

    file: str
    source: bytes

    @property
    def hash(self) -> str:
        """The SHA-256 of the text, whatever its line endings."""
        if stated := re.search(re.escape(COPY_OF) + rb"(\w{64})\Z", self.source):
            return stated[1].decode()
        return hashlib.sha256(re.sub(rb"\r\n?", b"\n", self.source.removeprefix(BOM_UTF8))).hexdigest()

    def without(self, secret: str | None) -> Self:
        """A copy that may leave this machine. It has the same hash."""
        if not secret or secret.encode() not in self.source:
            return self
        return type(self)(self.file, self.source.replace(secret.encode(), b"") + COPY_OF + self.hash.encode())


@dataclass(frozen=True)
class OwnCode:
    """Modules by their names. It is also a finder for `sys.meta_path`."""

    modules: dict[str, Module]

    @classmethod
    def of(cls, references: Iterable[str]) -> Self:
        """As the files are now. An installed package counts only if a reference names it."""
        waiting = [reference.partition(":")[0] for reference in references]
        named = {name.partition(".")[0] for name in waiting}
        modules, seen = {}, set()
        while waiting:
            name = waiting.pop()
            package = name.partition(".")[0]
            if not name or name in seen or package in NOT_OWN:
                continue
            seen.add(name)
            waiting.append(name.rpartition(".")[0])
            spec = _spec_of(name)
            file = Path(spec.origin or "") if spec else Path()
            if file.suffix == ".py" and file.is_file() and (package in named or not INSTALLED & set(file.parts)):
                modules[name] = Module(str(file), file.read_bytes())
                waiting += _imports(modules[name].source, name if file.stem == "__init__" else name.rpartition(".")[0])
        return cls(dict(sorted(modules.items())))

    @property
    def hashes(self) -> dict[str, str]:
        return {name: module.hash for name, module in self.modules.items()}

    @property
    def imports(self) -> set[str]:
        """What they import by its full name."""
        return {name for module in self.modules.values() for name in _imports(module.source, "")}

    def changed_since(self, hashes: Mapping[str, str]) -> list[str]:
        """A module that only one side has is no change in itself: whatever imports it has changed, or is new."""
        return [name for name, now in self.hashes.items() if hashes.get(name, now) != now]

    def listed(self, names: Sequence[str]) -> str:
        return some([self.modules[name].file for name in names], 10)

    def without(self, secret: str | None) -> Self:
        return type(self)({name: module.without(secret) for name, module in self.modules.items()})

    def pin(self) -> None:
        """From now on this process imports these texts, whatever becomes of their files."""
        sys.meta_path.insert(0, self)

    def find_spec(self, name: str, path: Sequence[str] | None = None, target: object = None) -> ModuleSpec | None:
        if name not in self.modules:
            return None
        here = PathFinder.find_spec(name, path)  # on a cluster's node, the file lies elsewhere
        file = here.origin if here and here.origin else self.modules[name].file
        return spec_from_file_location(name, file, loader=_PinnedLoader(name, file, self.modules[name].source))


class _PinnedLoader(SourceFileLoader):
    def __init__(self, name: str, file: str, source: bytes) -> None:
        super().__init__(name, file)
        self.source = source

    def get_code(self, fullname: str) -> CodeType:
        return self.source_to_code(self.source, self.path)


def warn_if_changed(references: Iterable[str], hashes: Mapping[str, str], what: object) -> None:
    """`what` was trained with code of these hashes."""
    code = OwnCode.of(references if hashes else ())
    if changed := code.changed_since(hashes):
        log.warning(
            "Your code has changed since %s was trained: %s. Its results may not be those that were reported.",
            what,
            code.listed(changed),
        )


def _spec_of(name: str) -> ModuleSpec | None:
    """`importlib.util.find_spec` would import the packages above it, and trust `sys.modules` over the files."""
    first, *rest = name.split(".")
    spec = next(filter(None, (finder.find_spec(first, None) for finder in sys.meta_path)), None)
    for part in rest:
        spec = PathFinder.find_spec(part, list(spec.submodule_search_locations or ())) if spec else None
    return spec


def _imports(source: bytes, package: str) -> Iterator[str]:
    """Each name that may be a module which this text imports, inside a function too."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source)
    except (SyntaxError, ValueError):  # importing it will say so
        return
    for node in ast.walk(tree):
        with suppress(ImportError):  # a relative name that leads out of its package
            match node:
                case ast.Import(names):
                    yield from (one.name for one in names)
                case ast.ImportFrom(module, names, level):
                    parent = resolve_name("." * level + (module or ""), package)
                    yield from (f"{parent}.{one.name}" for one in names)
                case ast.Call(function, [ast.Constant(str(module)), *_]):
                    if ast.unparse(function).endswith(("import_module", "__import__")):
                        yield resolve_name(module, package)
