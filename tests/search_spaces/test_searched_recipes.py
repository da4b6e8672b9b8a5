"""`recipe: {values: […]}`, and the settings that act under only some recipes."""

import pytest

from search_spaces import designs
from search_spaces.changes import differences
from search_spaces.documents import parse_yaml, to_yaml
from search_spaces.loading import load_sweep
from search_spaces.schema import SweepConfig
from trainables.errors import InputError
from trainables.methods.jem.recipes import RECIPES

FOUR = "recipe: {values: [hybrid, plain, sada, dat]}, epochs: 2"
SOME = "momentum: {min: 0.5, max: 0.9}, adversarial: {steps: {values: [1, 2]}}, sgld: {clip: {values: [0.1, 1]}}"


def document(model):
    return {"name": "a", "data": "builtin:digits", "models": parse_yaml(f"m: {{method: jem, {model}}}")}


def space_of(model):
    return load_sweep(document(model)).models["m"].space


@pytest.fixture(scope="module")
def sweep():
    return load_sweep(document(f"{FOUR}, lr: 0.01, {SOME}"))


def test_a_trial_has_the_settings_of_a_model_with_its_recipe_alone(sweep):
    printed = load_sweep(parse_yaml(to_yaml(sweep.document)))
    assert (printed.document, printed.warnings) == (sweep.document, [])
    for name in ("hybrid", "plain", "sada", "dat"):
        alone = space_of(f"recipe: {name}, epochs: 2, lr: 0.01, sgld: {{clip: 0.1}}").settings({})
        point = {"recipe": name, "sgld.clip": 0.1}
        assert sweep.models["m"].space.settings(point) == printed.models["m"].space.settings(point) == alone


def test_a_recipe_lies_beneath_a_section_that_is_searched_whole():
    space = space_of("recipe: {values: [plain, sada]}, epochs: 2, network: {values: [resnet18, wrn-10-1]}")
    norms = [space.settings({"recipe": "sada", "network": name}).network.norm for name in ("resnet18", "wrn-10-1")]
    assert norms == ["none", "batch"]


def test_a_grid_has_each_training_once(sweep):
    space = sweep.models["m"].space
    points = [space.active(point) for point in designs.grid(space, 1000, seed=0)]
    assert {point["recipe"]: sorted(point.keys() - {"recipe"}) for point in points} == {
        "hybrid": ["sgld.clip"],
        "plain": ["sgld.clip"],
        "sada": ["momentum", "sgld.clip"],
        "dat": ["adversarial.steps"],
    }
    assert len(set(map(repr, points))) == len(points) == 2 + 2 + 5 * 2 + 2


def test_a_key_is_idle_only_where_no_value_of_it_acts_nor_its_default(sweep):
    assert "momentum" not in sweep.models["m"].space.idle({"recipe": "plain", "optimizer": "sgd"})
    space = space_of("input_noise: {min: 0, max: 0.015}, sgld: {noise: {values: [0.01, 0.02, 0.05]}}")
    assert [len(space.idle({"input_noise": 0.001, "sgld.noise": noise})) for noise in (0.01, 0.02, 0.05)] == [0, 0, 1]


def test_the_usual_point_is_the_recipes_own_also_in_a_stored_sweep(sweep):
    ranges = "lr: {min: 0.01, max: 1}, sgld: {steps: {values: [5, 18, 40]}, clip: {min: 1, max: 2}}"
    stored = SweepConfig.parse(load_sweep(document(f"recipe: plain, {ranges}")).document)
    assert stored.models["m"].space.usual == {"sgld.steps": 18}  # the recipe has 20, and sets no rate
    assert sweep.models["m"].space.usual["recipe"] == "hybrid"
    ranges = "recipe: {values: [plain, sada], usual: sada}, epochs: 2, momentum: {min: 0, max: 0.95}"
    assert load_sweep(document(ranges)).models["m"].space.usual == {"recipe": "sada", "momentum": 0.9}


def test_a_stored_sweep_keeps_what_its_recipes_meant_and_takes_another(monkeypatch):
    file = document("recipe: {values: [hybrid, plain]}, epochs: 2")
    began = load_sweep(file).document
    monkeypatch.setitem(RECIPES, "plain", {"sgld.steps": 7})
    stored = SweepConfig.parse(began)
    for source in (file, "a"):
        wider = load_sweep(source, ["models.m.recipe.values=[hybrid,plain,sada]"], {"a": stored}.get)
        assert list(differences(stored, wider)) == ["models.m.recipe.values"]
        plain, sada = (wider.models["m"].space.settings({"recipe": name}) for name in ("plain", "sada"))
        assert (plain.sgld.steps, sada.optimizer, sada.network.norm) == (20, "sgd", "batch")


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("recipe: {values: [hybrid, sada]}", r"\(hybrid 10, sada 200\).*Set models.m.epochs"),
        ("recipe: {values: [hybrid, plane]}", "Did you mean 'plain'"),
        ("recipe: [hybrid, plain]", "write {values:"),
        ("recipe: {min: 1, max: 2}", "recipe cannot be 1"),
        ("recipe: {}", "recipe cannot be {}"),
        ("recipe: plain, try: [{recipe: dat}]", "try.0.recipe needs a searched recipe"),
        ("recipe: {values: [hybrid, plain]}, recipes: [1]", "recipes should give settings"),
        ("recipe: {values: [hybrid, plain]}, momentum: {min: 0.5, max: 0.9}", "momentum is searched but has no effect"),
        ("recipe: {values: [hybrid, plain]}, sgld: {buffer: 32}", "do not fit a buffer.*under the recipe plain"),
    ],
)
def test_what_cannot_be_searched_is_refused(model, message):
    with pytest.raises(InputError, match=message):
        space_of(model)
