import json
from io import BytesIO
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy.special import logit

from jemsweep import InputError, JemsweepError, calibrate, evaluate, load, metrics
from trainables.inference.manifest import read_manifest
from trainables.inference.serving import load_served, output_columns


@pytest.fixture
def best(save_chests, sweep_on, jemsweep):
    """Its recorded metrics. It is trained as if half were ill, though 30% are, so it needs calibrating."""
    save_chests("own.npz", 1500)
    (trial,) = sweep_on("own.npz", model={"balance": "weights"})["trials"]
    jemsweep("pull tiny --model m --to best")
    return trial["metrics"]


def test_calibration_prevalence_and_thresholds_ship_with_the_model(best, jemsweep, save_chests):
    assert best["test/calibrated/loss"] < best["test/loss"]
    assert evaluate("best")["test/ece"] == pytest.approx(best["test/ece"])
    calibrated = jemsweep("evaluate best --calibrated --predictions p.csv --json")["metrics"]
    rows = pd.read_csv("p.csv")
    written = metrics.calibration(rows[["p_ill", "p_normal"]], rows.label == "normal").ece
    assert [calibrated["test/ece"], written] == pytest.approx([best["test/calibrated/ece"]] * 2)

    images, labels = save_chests("new.npz", 1500, seed=1)
    ill, raw = labels == "ill", load("best").predict(images)
    for options in ({"calibrated": True}, {"prevalence": {"ILL": 0.3}}):
        shown = load("best", **options).predict(images)
        assert abs(shown.p_ill.mean() - ill.mean()) < 0.04 < abs(raw.p_ill.mean() - ill.mean())
        assert shown.combined.equals(raw.combined)
    rare = load("best", prevalence={"ill": 0.02}).predict(images)
    assert np.allclose(logit(rare.p_ill) - logit(raw.p_ill), logit(0.02))

    assert "ill is called from" in jemsweep("predict best new.npz --sensitivity 0.9 --calibrated --out p.csv")
    assert (pd.read_csv("p.csv").predicted[ill] == "ill").mean() == pytest.approx(0.9, abs=0.06)
    specific = load("best", specificity=0.95).predict(images)
    assert (specific.predicted[~ill] == "normal").mean() == pytest.approx(0.95, abs=0.03)

    Image.fromarray(images[0]).save(file := BytesIO(), "PNG")
    params = {"calibrated": True, "prevalence": "ill=2%", "sensitivity": 0.0}
    served = load_served("best").predict(pd.DataFrame({"image": [file.getvalue()]}), params)
    assert list(served) == list(output_columns(read_manifest(Path("best"))))
    expected = load("best", calibrated=True, prevalence={"ill": 0.02}).predict(images[:1])
    assert served.p_ill[0] == pytest.approx(expected.p_ill[0])

    for options, message in {
        "--prevalence il=0.1": "Did you mean 'ill'",
        "--prevalence ill=30": "between 0 and 1",
        "--prevalence 0.1": "CLASS=P",
        "--prevalence ill=0.1 --prevalence normal=0.1": "add up to 0.2",
        "--sensitivity 95": "such as 0.95",
        "--sensitivity 0.9 --specificity 0.9": "cannot be set for both",
    }.items():
        assert message in jemsweep(f"predict best new.npz --out p.csv {options}", 2)

    Path("best/fitted.safetensors").write_bytes(Path("best/fitted.safetensors").read_bytes()[:-1])
    with pytest.raises(JemsweepError, match=r"fitted\.safetensors is missing, cut off or altered"):
        load("best")


def test_a_site_calibrates_a_copy_on_its_own_images(best, jemsweep, save_chests):
    site = {"shares": (0.7,), "strength": 45}
    save_chests("site.npz", 600, seed=1, **site)
    images, _ = save_chests("later.npz", 1000, seed=2, **site)
    done = jemsweep("calibrate best --data site.npz --to here --json")
    assert (done["images"], done["warnings"]) == (600, [])

    before, after = (evaluate(folder, data="later.npz") for folder in ("best", "here"))
    assert after["test/ece"] == before["test/ece"]
    assert after["test/calibrated/loss"] < before["test/calibrated/loss"] / 2
    foreign = [(load(folder).predict(images).combined < 0.05).mean() for folder in ("best", "here")]
    assert foreign[0] > 0.2 > 0.08 > foreign[1] > 0.02
    assert "600 images of `site.npz`" in Path("here/MODEL_CARD.md").read_text()
    assert "test/calibrated/ece" not in read_manifest(Path("here")).metrics

    assert "as calibrated on site.npz" in jemsweep("pull tiny --model m --to here", 2)
    assert "another folder" in jemsweep("calibrate best --data site.npz --to best", 2)
    save_chests("few.npz", 60, seed=3, **site)
    assert "too few images" in jemsweep("calibrate best --data few.npz --to here --json")["warnings"][0]
    save_chests("fewer.npz", 12, seed=3, **site)
    assert "too few images to calibrate on" in jemsweep("calibrate best --data fewer.npz --to none", 2)
    assert not Path("none").exists()


def test_a_model_of_an_earlier_release_can_be_calibrated(jemsweep):
    earlier = Path(__file__).parents[2] / "formats/2f87b67/pulled"
    with pytest.raises(InputError, match="jemsweep calibrate"):
        load(earlier, calibrated=True)
    assert load(earlier).predict(np.zeros((1, 8, 8), np.uint8)).review.all()

    calibrate(earlier, "builtin:digits", "here")
    found = evaluate("here", split="val")
    assert found["val/calibrated/loss"] < found["val/loss"]
    assert "combined" not in load("here", calibrated=True).predict(np.eye(8, dtype=np.uint8)[None])
    with pytest.raises(InputError, match="--positive"):
        load("here", sensitivity=0.9)


def test_what_a_model_was_trained_or_calibrated_on_is_left_out_in_any_format(best, jemsweep, save_chests):
    jemsweep("evaluate best --predictions own.csv")
    tested = pd.read_csv("own.csv")["image"].to_numpy()
    own, (images, labels) = (
        np.load(json.loads(Path("best/model.json").read_text())["data"]["path"]),
        save_chests("new.npz", 200, seed=7),
    )
    trained = np.setdiff1d(range(len(own["labels"])), tested)[:40]
    np.savez(
        "site.npz",
        images=[*own["images"][tested[:30]], *images[:120]],
        labels=[*own["labels"][tested[:30]], *labels[:120]],
    )
    assert jemsweep("calibrate best --data site.npz --to site --json")["images"] == 150

    for command, count in (("", len(tested) - 30), ("--data new.npz", 80)):
        jemsweep(f"evaluate site {command} --predictions p.csv")
        assert len(pd.read_csv("p.csv")) == count
    assert "was calibrated on them" in jemsweep("evaluate site --data site.npz", 2)

    for number, (image, label) in enumerate(
        zip([*own["images"][trained], *images[:10]], [*own["labels"][trained], *labels[:10]], strict=True)
    ):
        Path("files", label).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(f"files/{label}/{number}.png")
    jemsweep("evaluate best --data files --predictions p.csv")
    assert sorted(int(Path(name).stem) for name in pd.read_csv("p.csv")["image"]) == list(range(40, 50))
