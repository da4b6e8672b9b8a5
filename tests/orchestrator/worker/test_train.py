from tests.samples import tiny_sweep

FAULTY = """from jemsweep import GradientMethod

class Faulty(GradientMethod):
    def loss(self, images):
        return self.net(images).logits.reshape(7, 1000)
"""


def test_an_error_in_the_users_module_names_their_file_and_line(drive, sweeps, tmp_path, monkeypatch):
    (tmp_path / "faulty_method.py").write_text(FAULTY)
    monkeypatch.syspath_prepend(tmp_path)
    seen = drive(tiny_sweep(models={"mine": {"method": "faulty_method:Faulty"}}, search={"trials": 1}), sweeps)
    assert seen["trials"][0]["reason"].startswith("RuntimeError: shape")
    assert seen["trials"][0]["reason"].endswith("(faulty_method.py, line 5)")
