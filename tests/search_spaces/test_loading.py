import re

import pytest

from search_spaces.changes import conflicts
from search_spaces.documents import to_yaml
from search_spaces.loading import PRESETS, load_sweep
from search_spaces.ranges import Choice, Interval
from trainables.errors import InputError
from trainables.methods.jem.recipes import RECIPES

FILE = """\
data: {path: data/a.npz, size: 28}
ood:
  no: data/b.npz
models:
  jem:
    method: jem
    network: wrn-16-2
    lr: {min: 1e-5, max: 3e-3, log: true}
    sgld: {steps: {values: [5, 10]}}
"""


@pytest.fixture
def load(tmp_path):
    (tmp_path / "data").mkdir()
    for name in ("a.npz", "b.npz"):
        (tmp_path / "data" / name).touch()

    def load(*overrides, text=FILE):
        (tmp_path / "study.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_sweep(str(tmp_path / "study.yaml"), overrides)

    return load


def test_a_file_is_named_for_itself_and_its_paths_are_relative_to_it(load, tmp_path):
    sweep = load()
    assert (sweep.name, sweep.file.ood["no"].path) == ("study", str(tmp_path / "data/b.npz"))
    space = sweep.models["jem"].space
    assert space.ranges == {"lr": Interval(min=1e-5, max=3e-3, log=True), "sgld.steps": Choice(values=(5, 10))}
    settings = space.settings({"lr": 1e-4, "sgld.steps": 10})
    assert (settings.network.depth, settings.network.width, settings.sgld.steps) == (16, 2, 10)


def test_overrides_replace_values_and_their_paths_are_relative_to_the_current_folder(load, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path / "data")
    sweep = load("models.jem.sgld.steps=3", "models.jem.network.width=4", "ood.no.limit=9", "ood.more=a.npz")
    settings = sweep.models["jem"].space.settings({"lr": 1e-4})
    assert (settings.sgld.steps, settings.network.depth, settings.network.width) == (3, 16, 4)
    assert (sweep.file.ood["no"].limit, sweep.file.ood["more"].path) == (9, str(tmp_path / "data/a.npz"))
    assert list(load_sweep("demo", ["models.cnn=null"]).models) == ["jem"]


@pytest.mark.parametrize("folder", ["batch #2", "01", "2024.10", "1e3", "0x1F", "true", "a: b", "[old] scans", "*new"])
def test_a_path_stays_as_it_was_typed(load, tmp_path, monkeypatch, folder):
    monkeypatch.chdir(tmp_path)
    (tmp_path / folder).mkdir()
    file = load(f"data.path={folder}", f"ood.more={folder}", f"ood.no.images={folder}").file
    assert file.data.path == file.ood["more"].path == file.ood["no"].images == str(tmp_path / folder)


def test_paths_and_names_in_a_file_stay_text_and_numbers_stay_numbers(load, tmp_path):
    (tmp_path / "01").mkdir()
    text = """
name: 007
seed: &seed 010
data: &data {path: 01, classes: [00, 1.10, true, *seed], columns: {label: 2.50}}
ood: {02: {<<: *data}}
models: {1e3: {method: classifier}}
tracking: {tags: {version: 1.10, pilot: true}, register: true}
"""
    sweep = load(text=text)
    file = sweep.file
    assert (file.name, file.seed, list(sweep.models)) == ("007", 10, ["1e3"])
    assert file.data.path == file.ood["02"].path == str(tmp_path / "01")
    assert (file.data.classes, file.data.columns.label) == (("00", "1.10", "true", "010"), "2.50")
    assert (file.tracking.tags, file.tracking.register) == ({"version": "1.10", "pilot": True}, True)
    assert load(text=to_yaml(sweep.document)).document == sweep.document


def test_an_override_of_a_name_may_still_be_a_list_a_flag_quoted_or_null(load):
    typed = ["name=01", "data.classes=[01, 02]", "data.patient_pattern=[a-z]+[0-9]", "data.exclude=*_mask.png"]
    file = load(*typed, "tracking.register=true", "tracking.experiment='null'", "ood.no=null").file
    assert (file.name, file.data.classes, file.data.patient_pattern) == ("01", ("01", "02"), "[a-z]+[0-9]")
    assert (file.tracking.register, file.tracking.experiment, file.ood) == (True, "null", {})
    assert file.data.exclude == ("*_mask.png",)


def test_a_model_may_have_its_own_budget_objective_resources_and_data(load):
    own = ["trials=3", "objective=val/ece", "resources.gpus=0.5", "data.size=64"]
    model = load("resources={cpus: 2, gpus: 1}", *(f"models.jem.{setting}" for setting in own)).models["jem"]
    assert (model.trials, model.objective, model.data.size) == (3, {"val/ece": -1}, 64)
    assert (model.resources.cpus, model.resources.gpus) == (2, 0.5)


@pytest.mark.parametrize("preset", PRESETS)
def test_what_check_prints_is_the_same_sweep(preset, load, tmp_path):
    sweep = load_sweep(preset, [f"data.path={tmp_path}", "tracking.tags={day: 2024-01-05, run: 7, pilot: true}"])
    printed = load(text=to_yaml(sweep.document))
    assert printed.document == sweep.document
    assert sweep.warnings == printed.warnings == []
    assert preset == "demo" or all(model.repeats >= 3 for model in sweep.models.values())
    assert sweep.file.tracking.tags == {"day": "2024-01-05", "run": "7", "pilot": True}


@pytest.mark.parametrize("preset", ["demo", "xray", "chexpert"])
def test_a_preset_searches_the_sampler_and_compares_on_one_network(preset, tmp_path):
    sweep = load_sweep(preset, [f"data.path={tmp_path}"])
    assert {"lr", "sgld.steps", "sgld.step_size", "sgld.noise"} <= sweep.models["jem"].space.ranges.keys()
    assert sweep.document["models"]["cnn"]["network"] == sweep.document["models"]["jem"]["network"]


@pytest.mark.parametrize("typed", [[], ["data.path=a.npz", "models.cnn.epochs=1"], ["search.trials=20"]])
def test_a_stored_sweep_goes_on_by_a_presets_name_after_the_preset_has_changed(typed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.npz").touch()
    began = ["data.path=a.npz", "models.cnn.epochs=1"]
    stored = load_sweep("xray", [*began, "models.jem.recipe=null", "models.cnn.schedule=constant"])
    assert stored.models != load_sweep("xray", began).models
    found = load_sweep("xray", typed, {"xray": stored}.get)
    assert found.document["models"] == stored.document["models"]
    assert found.file.search.trials == (20 if "search.trials=20" in typed else stored.file.search.trials)


@pytest.mark.parametrize("name", ["xray", "mine"])
def test_a_preset_repeats_its_winners_unless_its_stored_sweep_did_not(name, tmp_path):
    typed = [f"data.path={tmp_path}", f"name={name}", "models.jem=null", "models.control=null"]
    stored = {name: load_sweep("xray", [*typed, "search.repeats=0"])}
    assert load_sweep("xray", typed).file.search.repeats == 3
    assert load_sweep("xray", typed, stored.get).file.search.repeats == 0
    assert load_sweep("xray", [*typed, "search.repeats=2"], stored.get).file.search.repeats == 2


def test_a_stored_sweep_keeps_its_rungs_when_its_preset_has_others():
    stored = {"mine": load_sweep("demo", ["name=mine", "search.halving.after=3"])}
    assert load_sweep("demo", ["name=mine"], stored.get).file.search.halving.after == 3
    assert load_sweep("demo", ["name=mine", "search.halving.after=5"], stored.get).file.search.halving.after == 5
    assert load_sweep("demo", ["name=mine", "search.halving=false"], stored.get).file.search.halving is False


def test_an_unknown_name_is_answered_with_the_nearest_preset_or_stored_sweep():
    with pytest.raises(InputError, match=r"no sweep file or preset 'pilto'.*Did you mean 'pilot'"):
        load_sweep("pilto", stored_names=lambda: ["pilot"])


def test_a_preset_drops_its_ood_term_without_a_set_to_search_on(tmp_path):
    def terms(*overrides):
        return load_sweep("xray", [f"data.path={tmp_path}", *overrides]).models["jem"].objective

    assert "val/ood/auroc" in terms(f"ood.a={tmp_path}")
    assert "val/ood/auroc" not in terms() | terms(f"ood.a={tmp_path}", "ood.a.use=test")
    with pytest.raises(InputError, match="no OOD set"):
        terms("search.objective=val/ood/auroc")


@pytest.mark.parametrize(
    "save", [lambda text: "\ufeff" + text.replace("\n", "\r\n"), lambda text: "---\n" + text.replace("data/", "data\\")]
)
def test_a_file_saved_on_windows_is_the_same_sweep(load, save):
    assert load(text=save(FILE)).document == load().document


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("serch.trials=3", "serch is not a known key. Did you mean 'search'?"),
        ("models.jem.sgld.stepsize=1", "models.jem.sgld.stepsize is not a known key. Did you mean 'step_size'?"),
        ("models.jem.noise=1", "'noise' under 'augment' or 'sgld'?"),
        ("models.jem.trails=1", "Did you mean 'trials'?"),
        ("models.jem.lr={min: 1, mx: 2}", "Did you mean 'max'?"),
        ("models.jem.guard.ladder=[{lr_facter: 2}]", "Did you mean 'lr_factor'?"),
        ("search.halving={aftr: 2}", "Did you mean 'after'?"),
        ("ood.no.limt=3", "Did you mean 'limit'?"),
        ("models.jem.method=jam", "Did you mean 'jem'?"),
        ("models.jem.network=resnet19", "Did you mean 'resnet18'?"),
        ("models.jem.network=wrn-12-2", "6n + 4"),
        ("models.jem.network.pretrained=true", "pretrained does not apply to wrn"),
        ("models.jem.lr={min: 2, max: 1}", "models.jem.lr: the range is reversed"),
        ("models.jem.lr={min: 1, max: 1}", "the range is empty"),
        ("models.jem.lr={values: []}", "the range is empty"),
        ("models.jem.lr={min: 0, max: 1, log: true}", "above 0"),
        ("models.jem.lr={min: 1}", "models.jem.lr.max is missing"),
        ("models.jem.lr={values: [1, -1]}", "models.jem.lr should be at least 1e-12"),
        ("models.jem.lr=.nan", "models.jem.lr should be a finite number"),
        ("models.jem.lr=true", "models.jem.lr should be a valid number"),
        ("models.jem.lr=[1, 2]", "write {values: [1, 2]}"),
        ("models.jem.sgld.steps={min: 1.5, max: 4}", "models.jem.sgld.steps should be a valid integer"),
        (
            "models.jem.sgld={chains: {values: [4, 64]}, buffer: {values: [99, 8]}}",
            "64 chains do not fit a buffer of 8",
        ),
        ("models.jem.epochs={values: [1, 2]}", "cannot be searched"),
        ("models={}", "models is empty"),
        ("models=3", "models should be"),
        ("search.objective=val/aurok", "Did you mean 'val/auroc'?"),
        ("search.objective=test/auroc", "test data must not steer"),
        ("search.objective={val/auroc: 0}", "weight other than 0"),
        ("search.trials=0", "search.trials should be at least 1"),
        ("models.jem.accumulate=0", "no 0 equal parts"),
        ("models.jem.network.dropout=1", "models.jem.network.dropout should be less than 1"),
        ("data.fraction=0", "data.fraction should be greater than 0"),
        ("models.jem.try={batch_size: 1}", "batch_size should be at least 2"),
        ("models.jem.try={lr: fast}", "models.jem.try.0.lr should be a valid number"),
        ("resources.gpus=1.5", "or a whole number"),
        ("name=../up", "cannot be a name"),
        ("ood.a b=/", "cannot be a name"),
        ("ood.empty={use: test}", "give a path"),
        ("data.path=gone.npz", "gone.npz does not exist"),
        ("data.path=null", "data.path is missing"),
        ("data.patient_pattern=(", "no regular expression"),
        ("data.size.x=3", "data.size is 28"),
        ("search.trials", "KEY=VALUE"),
        ("seed={", "line 1"),
        ("tags={mlflow.user: me}", "are taken"),
        (f"description={'x' * 5001}", "longer than 5,000"),
    ],
)
def test_bad_input_names_the_key_and_the_fix(load, override, message):
    with pytest.raises(InputError, match=re.escape(message)):
        load(override)


BOMB = "a0: &a0 [1, 1]\n" + "".join(f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 15))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (FILE + "data: {}\n", "line 10: found duplicate key"),
        (FILE.replace("  no", "\tno"), "line 3.*not tabs"),
        (FILE.replace(": ", ":\N{NO-BREAK SPACE}", 1), "no-break spaces"),
        (FILE.encode("utf-16"), "not UTF-8"),
        ("", "must be a mapping"),
        (FILE + "#" * 200_000, "larger than"),
        ("a: " + "[" * 5000 + "]" * 5000, "nested more than"),
        ("a: &a [*a]", "nested more than"),
        (BOMB, "more than 50,000 values"),
        (f"a: &a {'x' * 90_000}\nb: [{', '.join(['*a'] * 400)}]", "over 1 MiB"),
        (f"a: &a {'x' * 90_000}\nb: [{', '.join(['{*a : 1}'] * 400)}]", "over 1 MiB"),
        ("a: !!python/object/apply:print [1]", "constructor"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_file_is_named_with_its_cause(load, text, message):
    with pytest.raises(InputError, match=f"study.yaml: .*{message}"):
        load(text=text)


@pytest.mark.parametrize(
    ("override", "key"),
    [
        ("search.trials=40", None),
        ("models.jem.trials=40", None),
        ("models.more={method: classifier}", None),
        ("resources.cpus=2", None),
        ("tracking.tags.site=vienna", None),
        ("tags.site=vienna", None),
        ("description=A pilot: run #2", None),
        ("data.path=/", None),
        ("ood.more={path: /, use: test}", None),
        ("models.jem.batch_size=64", None),  # the default, written out
        ("ood.more=/", "ood.more"),
        ("ood.no=null", "ood.no"),
        ("seed=1", "seed"),
        ("data.size=32", "data.size"),
        ("models.jem.data.size=32", "models.jem.data.size"),
        ("keep_features=false", "keep_features"),
        ("models.jem.lr.max=1", None),
        ("models.jem.epochs=20", None),
        ("search.objective=val/ece", None),
        ("search.sampler=random", None),
        ("search.folds=3", None),
        ("tests.other=/", None),
    ],
)
def test_a_started_sweep_may_change_only_in_what_leaves_its_trials_true(load, override, key):
    assert [line.split(":")[0] for line in conflicts(load(), load(override))] == ([key] if key else [])


def test_only_demo_and_the_papers_recipes_lack_the_slope_penalty(load, tmp_path):
    sweeps = {"default": load()} | {name: load(f"models.jem.recipe={name}") for name in RECIPES}
    sweeps |= {name: load_sweep(name, [f"data.path={tmp_path}"]) for name in PRESETS}
    models = [(name, model) for name, sweep in sweeps.items() for model in sweep.document["models"].values()]
    assert {name for name, model in models if model.get("slope_penalty") == 0} == {
        "demo",
        "cifar10",
        "plain",
        "original",
        "jem++",
        "sada",
        "dat",
    }


def test_a_recipe_lies_beneath_the_models_own_keys(load):
    space = load("models.jem.recipe=jem++", "models.jem.sgld.clip=0.5").models["jem"].space
    settings = space.settings({"lr": 1e-4, "sgld.steps": 5})
    assert (settings.sgld.start, settings.network.norm) == ("classes", "batch")
    assert (settings.sgld.steps, settings.sgld.clip, settings.network.depth) == (5, 0.5, 16)
    assert (
        load("models.jem.recipe=jem++", "models.jem.network=resnet18")
        .models["jem"]
        .space.lowest_and_highest()[0]
        .sgld.clip
        == 1
    )
    with pytest.raises(InputError, match="Did you mean 'sada'"):
        load("models.jem.recipe=sadda")


@pytest.mark.parametrize(("written", "seconds"), [("90", 90), ("45m", 2700), ("1h30m", 5400), ("1.5 days", 129_600)])
def test_lengths_of_time(load, written, seconds):
    assert load(f"search.max_time={written}").file.search.max_time == seconds


@pytest.mark.parametrize("written", ["0", "-5", "true", "3 weeks", "12:00:00", "5ms"])
def test_what_is_no_length_of_time_is_refused(load, written):
    with pytest.raises(InputError, match=r"search\.max_time.* is no length of time"):
        load(f"search.max_time={written}")


def test_the_thesis_has_each_model_at_each_size_and_two_with_less_data(tmp_path):
    models = load_sweep("thesis", [f"data.path={tmp_path}"]).models
    found = {name: (model.data.size, model.data.fraction) for name, model in models.items()}
    sizes = {f"{kind}-{size}": (size, 1) for kind in ("pretrained", "scratch", "cnn", "jem") for size in (64, 128, 224)}
    shares = {f"{kind}-224-{share}pct": (224, share / 100) for kind in ("pretrained", "jem") for share in (60, 30)}
    assert found == sizes | shares
