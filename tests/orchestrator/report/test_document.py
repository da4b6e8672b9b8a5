import pytest

from orchestrator.report.blocks import (
    Caution,
    Fold,
    IntervalCell,
    Items,
    Methods,
    Personal,
    Plots,
    Section,
    Table,
    Text,
    Verdict,
)
from orchestrator.report.document import Document
from orchestrator.report.drawing import Plot, label, shortened
from tests.reports import Page
from trainables.errors import InputError

HOSTILE = "=50% of <b>_&_</b> \\input{/etc/x} $肺"


def document():
    table = Table(
        "areas", ["class", "AUROC"], [[HOSTILE, IntervalCell(0.91234, -0.0001, 0.95)], ["rare", None]], HOSTILE
    )
    plots = [Plot("../A/b", "x", "y", lambda axes: axes.plot([0, 1], label=label(HOSTILE))) for _ in range(2)]
    sections = [
        Section("classes", "Classes", [Verdict("It is good.", "Classes."), Fold("More", [table]), Plots("roc", plots)]),
        Section("silent", "Silent", [Caution("Mind."), Fold("Nothing", [Table("none", ["a"], []), Items([])])]),
        Section("images", "Images", [Personal(Text("patient7.png"))]),
        Section("methods", "Methods", [Methods(f"We used {HOSTILE} --calibrated.")]),
    ]
    return Document(HOSTILE, "byline", sections)


def test_a_section_with_nothing_to_say_is_left_out_and_every_link_leads_somewhere():
    whole = document()
    full, bare = Page(whole.html()), Page(whole.html(images=False))
    assert {address for address in full.addresses if "#" in address} == {"#top", "#classes", "#images", "#methods"}
    assert {"top", "classes", "images", "methods"} < set(full.ids)
    assert "Silent" not in full.text
    assert "Take care. Mind." in full.text
    assert HOSTILE in full.text
    assert "0.9120.000 to 0.950" in full.text  # a value, and its interval under it
    assert "patient7" in full.text
    assert "patient7" not in bare.text
    assert "#images" not in bare.addresses


def test_the_files_for_a_paper(tmp_path):
    files = {file.name: file.read_bytes() for file in document().write(tmp_path / "r.html", tmp_path / "paper")}
    assert set(files) == {"areas.csv", "areas.tex", "roc-a-b.pdf", "roc-a-b-2.pdf", "methods.txt", "methods.tex"}
    assert files["areas.csv"].decode().splitlines()[1] == f"'{HOSTILE},0.91234,-0.0001,0.95"
    escaped = (
        r"=50\% of \textless{}b\textgreater{}\_\&\_\textless{}/b\textgreater{} \textbackslash{}input\{/etc/x\} \$肺"
    )
    assert rf"{escaped} & 0.912 (0.000 to 0.950) \\" in files["areas.tex"].decode()
    assert files["methods.tex"].decode() == f"We used {escaped} -{{}}-calibrated.\n"
    assert files["roc-a-b.pdf"].startswith(b"%PDF")
    assert b"/Type3" not in files["roc-a-b.pdf"]


def test_a_file_in_place_of_the_folder_is_named(tmp_path):
    (tmp_path / "paper").touch()
    with pytest.raises(InputError, match=r"Cannot write .*paper"):
        document().write(tmp_path / "r.html", tmp_path / "paper")


def test_a_term_is_explained_once_and_folded_text_lies_where_a_search_opens_it():
    table = Table("long", ["ECE"], [[f"row {number}"] for number in range(9)], unfolded=2)
    blocks = [Verdict("Its ECE is low."), table, Fold("More", [Text("hidden words")])]
    page = Document("title", "", [Section("one", "One", blocks)]).html().decode()
    assert page.count("the calibration error") == 1
    assert page.index("the calibration error") < page.index("<nav")
    folded = " ".join(part.partition("</details>")[0] for part in page.split('<details class="fold">')[1:])
    assert "hidden words" in folded
    assert [f"row {number}" in folded for number in (1, 2, 8)] == [False, True, True]


def test_long_names_stay_apart_in_a_plot():
    names = [f"densenet121_chest_xray_pretrained_{run}_test_predictions_final.csv" for run in ("a1", "a2", "b1")]
    plot = Plot("ROC", "x", "y", lambda axes: [axes.plot([0, 1], label=label(name)) for name in names])
    assert all(run in plot.svg.decode() for run in ("_a1_", "_a2_", "_b1_"))
    assert max(map(len, shortened(names, 14))) == 14
