"""The demo and the docs' examples run, and print what the docs show."""

import doctest
import re
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import rareclass as rc
from rareclass.demo import load_wine_quality

ROOT = Path(__file__).parents[1]
# Some code, and its output if the page shows that.
EXAMPLE = re.compile(r"^```python\n(.*?)^```(?:\n\n```text\n(.*?)^```)?", re.DOTALL | re.MULTILINE)
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if EXAMPLE.search(page.read_text(encoding="utf-8"))
]


def test_the_demo_prints_a_confusion_matrix_of_the_held_out_rows(capsys):
    runpy.run_module("rareclass.demo", run_name="__main__")
    output = capsys.readouterr().out
    cells = re.findall(r"\((?:TP|FN|FP|TN)\) +([\d,]+) +([\d,]+)", output)
    totals = [sum(int(row[side].replace(",", "")) for row in cells) for side in (0, 1)]
    assert totals == [-(-len(load_wine_quality()[1]) // 3)] * 2
    assert all(word in output for word in ("threshold", "XGBoost", "CC BY 4.0"))


def run_examples(text, capsys):
    names = {}
    for code, shown in EXAMPLE.findall(text):
        exec(code, names)
        printed = capsys.readouterr().out
        is_as_shown = doctest.OutputChecker().check_output(shown, printed, doctest.ELLIPSIS)
        assert not shown or is_as_shown, f"The page shows\n{shown}\nbut the code prints\n{printed}"


@pytest.mark.filterwarnings("ignore:::mlflow")  # it warns of its own code as it is imported
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    (tmp_path / "dist").mkdir()
    (tmp_path / "dist/rareclass-0-py3-none-any.whl").touch()  # a real one takes a minute to build
    run_examples(page.read_text(encoding="utf-8"), capsys)

    # A logged model must bring rareclass with it, and not ask an index for that name.
    for requirements in tmp_path.rglob("requirements.txt"):
        (ours,) = [line for line in requirements.read_text().split() if "rareclass" in line]
        assert (requirements.parent / ours).is_file()


def test_no_example_takes_the_events_probability_by_position():
    """The event's column of predict_proba depends on how the labels sort."""
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*.ipynb")]:
        assert not re.search(r"predict_proba\([^)]*\)\[", page.read_text("utf-8")), page.name


def test_the_readmes_job_runs_on_a_csv_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    card = rng.integers(200, size=6000)
    is_fraud = rng.random(6000) < 0.005 + 0.4 * (card % 20 == 7)
    payments = {
        "paid_at": pd.date_range("2025-01-01", periods=6000, freq="20min"),
        "card_id": card,
        "shop": rng.choice(list("abcde"), 6000),
        "amount": rng.lognormal(4, 1, 6000).round(2),
        "label": np.where(is_fraud, "fraud", "ok"),
    }
    pd.DataFrame(payments).to_csv("payments.csv", index=False)
    (code,) = re.findall(r"^```py\n(.*?)^```", (ROOT / "README.md").read_text("utf-8"), re.S | re.M)
    exec(code, names := {"rc": rc})
    assert (names["alerts"]["card_id"] % 20 == 7).mean() > 0.3  # of all rows, one in twenty


def test_output_that_is_shown_wrongly_fails(capsys):
    page = "```python\nprint(1, 2, sep='\\n')\n```\n\n```text\n{}\n```\n"
    run_examples(page.format("...\n2"), capsys)
    with pytest.raises(AssertionError, match="The page shows"):
        run_examples(page.format("...\n3"), capsys)


def test_the_reference_has_every_public_name():
    reference = (ROOT / "docs/reference.md").read_text(encoding="utf-8")
    listed = re.findall(r"`(?:rareclass\.)?(\w+)`", reference)
    assert {*rc.__all__, *rc.sampling.__all__} <= set(listed)


def test_links_between_pages_lead_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for path, anchor in re.findall(r"]\(([^)#:]*)(?:#([^)]+))?\)", page.read_text("utf-8")):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name}: {path}"
            titles = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M) if anchor else []
            slugs = [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]
            assert not anchor or anchor in slugs, f"{page.name}: {path}#{anchor}"
