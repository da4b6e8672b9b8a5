"""Which packages a cluster must have, and how its versions compare with this machine's. Imports no Ray."""

from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, metadata, requires, version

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


def installed(names: Iterable[str]) -> dict[str, str]:
    """The versions of those that this machine has, whatever the build."""
    found = {}
    for name in names:
        with suppress(PackageNotFoundError):
            found[name] = _release(version(name))
    return found


def of_inventory(packages: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Of two that have one name, the first on the path counts."""
    return {canonicalize_name(name): _release(found) for name, found in reversed(list(packages))}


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


def unmet(python: str, has: Versions, ray_version: str, extras: Collection[str] = ()) -> list[str]:
    """What to install beside these packages. Python and Ray cannot be swapped, so a wrong one of those is refused."""
    wanted = SpecifierSet(metadata("jemsweep")["Requires-Python"])
    if not wanted.contains(python.rstrip("+"), prereleases=True):
        raise InputError(f"The cluster runs Python {python}, and jemsweep needs {wanted}. Use another image.")
    if has.get("ray") != _release(ray_version):
        raise InputError(
            "The `python` on the head's PATH is not the one that runs Ray. Start Ray from a shell where it is."
        )
    check_ray(ray_version)
    always = [one for one in map(Requirement, requires("jemsweep") or ()) if not one.marker]  # a marker names an extra
    needed = [*always, *map(_requirement, extras)]
    lacking = [one for one in needed if not _allows(one, has.get(canonicalize_name(one.name)))]
    own = installed(one.name for one in lacking)
    return [f"{one.name}=={own[one.name]}" if one.name in own else f"{one.name}{one.specifier}" for one in lacking]


def check_ray(of_cluster: str) -> None:
    allowed = _requirement("ray")
    if not _allows(allowed, of_cluster):
        raise InputError(
            f"The cluster runs Ray {of_cluster}, and jemsweep needs {allowed.specifier}. Use another image."
        )


def too_old_or_new(has: Versions) -> list[str]:
    """The extras that are there in a version which jemsweep does not allow, in words."""
    present = [_requirement(name) for name in EXTRAS if name in has]
    return [f"{one.name} {has[one.name]}, not {one.specifier}" for one in present if not _allows(one, has[one.name])]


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


def _allows(requirement: Requirement, found: str | None) -> bool:
    return found is not None and requirement.specifier.contains(found, prereleases=True)


def _release(full: str) -> str:
    return full.partition("+")[0]
