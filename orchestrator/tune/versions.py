"""Which packages a cluster must have, and how its versions compare with this machine's. Imports no Ray."""

from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, metadata, requires, version
from typing import Self

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from safetensors import SafetensorError

from orchestrator.inputs.backbones import architecture_in
from orchestrator.inputs.loading import Inputs
from search_spaces.schema import SweepConfig
from trainables.errors import InputError
from trainables.settings.own_code import OwnCode

Versions = Mapping[str, str]  # by the packages' canonical names

BACKBONES = ("timm", "transformers")
EXTRAS = (*BACKBONES, "lightning")  # the optional packages that workers may use


@dataclass(frozen=True)
class Inventory:
    """What a cluster's head has installed."""

    python: str
    packages: Versions

    @classmethod
    def of(cls, ray: str, python: str, packages: Iterable[tuple[str, str]]) -> Self:
        """Python and Ray cannot be swapped, so a wrong one is refused. Of two packages of a name, the first counts."""
        has: Versions = {canonicalize_name(name): _release(found) for name, found in reversed(list(packages))}
        wanted = SpecifierSet(metadata("jemsweep")["Requires-Python"])
        if not wanted.contains(python.rstrip("+"), prereleases=True):
            raise InputError(f"The cluster runs Python {python}, and jemsweep needs {wanted}. Use another image.")
        if has.get("ray") != _release(ray):
            raise InputError(
                "The `python` on the head's PATH is not the one that runs Ray. Start Ray from a shell where it is."
            )
        check_ray(ray)
        return cls(python, has)

    def to_install(self, extras: Collection[str], say: Callable[[str], None]) -> list[str]:
        """What it lacks, at this machine's versions. An extra that it has in another allowed version is only named."""
        always = [one for one in map(Requirement, requires("jemsweep") or ()) if not one.marker]  # which names an extra
        lacking = {one.name: one.specifier for one in (*always, *map(_requirement, extras)) if not self._meets(one)}
        if others := differing(self.packages, installed(name for name in extras if name not in lacking)):
            say(f"Unlike this machine, the cluster has {'; '.join(others)}. A pulled model may predict differently.")
        own = installed(lacking)
        return [f"{name}=={own[name]}" if name in own else f"{name}{allowed}" for name, allowed in lacking.items()]

    def compared(self, names: Iterable[str]) -> str:
        """With this machine, in words. An extra in a version that jemsweep does not allow is refused."""
        for one in (_requirement(name) for name in EXTRAS if name in self.packages):
            if not self._meets(one):
                raise InputError(
                    f"It has {one.name} {self.packages[one.name]}, and jemsweep needs {one.specifier}. Upgrade its "
                    "image, or Ray has to install another for each sweep that needs it."
                )
        others = differing(self.packages, installed(names))
        return f"unlike this machine, it has {'; '.join(others)}" if others else "as this machine's"

    def _meets(self, requirement: Requirement) -> bool:
        found = self.packages.get(canonicalize_name(requirement.name))
        return found is not None and requirement.specifier.contains(found, prereleases=True)


def installed(names: Iterable[str]) -> dict[str, str]:
    """The versions of those that this machine has, whatever the build."""
    found = {}
    for name in names:
        with suppress(PackageNotFoundError):
            found[name] = _release(version(name))
    return found


def extras_of(sweep: SweepConfig, inputs: Inputs) -> list[str]:
    """The optional packages that build a sweep's backbones, and those that the user's own code imports."""
    used = {name.partition(".")[0] for name in OwnCode.of(sweep.references).imports}
    if inputs.staged:  # the weights, which name their library, are not on this machine
        settings = (one for model in sweep.models.values() for one in model.space.pairwise_settings())
        used.update(BACKBONES if any(one.network.is_backbone or one.sampling for one in settings) else ())
    else:
        for file in inputs.weights.values():
            with suppress(SafetensorError):  # these are no backbone's
                used.add(architecture_in(file)["library"])
    return [name for name in EXTRAS if name in used]


def check_ray(of_cluster: str) -> None:
    allowed = _requirement("ray").specifier
    if not allowed.contains(of_cluster, prereleases=True):
        raise InputError(f"The cluster runs Ray {of_cluster}, and jemsweep needs {allowed}. Use another image.")


def differing(has: Versions, wanted: Versions) -> list[str]:
    """In words, such as `timm 1.0.20, not 1.0.22`."""
    return [
        f"{name} {has[name]}, not {own}" if name in has else f"no {name}"
        for name, own in wanted.items()
        if has.get(name) != own
    ]


def _requirement(name: str) -> Requirement:
    declared = map(Requirement, requires("jemsweep") or ())
    return next((one for one in declared if one.name == name), Requirement(name))


def _release(full: str) -> str:
    return full.partition("+")[0]
