"""A model's `recipe`, which lies beneath its own keys: one for all its trials, or one that each trial draws."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any

from search_spaces.documents import Document, flattened, is_range, with_values
from trainables.errors import InputError, suggestion
from trainables.methods.jem.recipes import RECIPES, Recipe
from trainables.settings import Jem, Network
from trainables.settings.references import is_reference

RECIPE = "recipe"
MEANINGS = "recipes"  # the key under which a model spells out its recipes, so that they mean the same in any release


def with_recipe(raw: Mapping[str, Any], where: str, recipes: Mapping[str, Recipe] = RECIPES) -> Document:
    """A model's keys laid over those of its `recipe`. One that is searched is left to each trial."""
    if is_range(raw.get(RECIPE)):
        return dict(raw)
    own = {key: value for key, value in raw.items() if key not in (RECIPE, MEANINGS)}
    return own if raw.get(RECIPE) is None else laid_over(own, recipe_named(raw[RECIPE], raw, where, recipes))


def recipe_named(name: Any, model: Mapping[str, Any], where: str, recipes: Mapping[str, Recipe] = RECIPES) -> Recipe:
    """What the model says that it means, or else the recipe of that name."""
    meanings = model.get(MEANINGS) or {}
    if not isinstance(meanings, Mapping) or not all(isinstance(one, Mapping) for one in meanings.values()):
        raise InputError(f"{where}.{MEANINGS} should give settings for each name, as in {{slow: {{lr: 0.0001}}}}.")
    known = {**recipes, **{name: dict(flattened(keys)) for name, keys in meanings.items()}}
    if not isinstance(name, str) or name not in known:
        hint = suggestion(str(name), known)
        if isinstance(name, list):
            hint = f"To search over them, write {{values: {name}}}."
        raise InputError(f"{where}.{RECIPE} cannot be {name!r}. {hint}")
    if model.get("method") != "jem" and not is_reference(model.get("method")):
        raise InputError(f"{where}.{RECIPE} applies only to the method jem. Remove it.")
    return known[name]


def laid_over(own: Mapping[str, Any], recipe: Recipe) -> Document:
    """The recipe's keys fill what the model leaves open, but for those that do not apply to its network."""
    model, beneath = deepcopy(dict(own)), with_values({}, recipe)
    if isinstance(model.get("network"), str):
        model["network"] = Network.long_form(model["network"])
    network, of_recipe = model.get("network", {}), beneath.get("network")
    if isinstance(network, dict) and isinstance(of_recipe, dict):
        applying = Network.keys_of(str((of_recipe | network).get("name", Network.name)))
        beneath["network"] = {key: value for key, value in of_recipe.items() if key in applying}
    _fill(model, beneath)
    return model


def _fill(section: Document, beneath: Document) -> None:
    """A range takes the value beneath it as its `usual` one."""
    for name, value in beneath.items():
        own = section.setdefault(name, value)
        if not isinstance(own, dict):
            continue
        if is_range(own) and not isinstance(value, dict):
            own.setdefault("usual", value)
        elif not is_range(own) and isinstance(value, dict):
            _fill(own, value)


def shared_epochs(recipes: Mapping[str, Recipe], where: str) -> Any:
    """The length of a model that searches these recipes, and sets none itself."""
    lengths = {name: recipe.get("epochs", Jem.epochs) for name, recipe in recipes.items()}
    first, *others = lengths.values()
    if any(epochs != first for epochs in others):
        listed = ", ".join(f"{name} {epochs}" for name, epochs in lengths.items())
        raise InputError(
            f"{where}.{RECIPE} lists recipes that differ in their epochs ({listed}), "
            f"but a search compares trials of one length. Set {where}.epochs."
        )
    return first
