"""The demo and the docs' examples run."""

import re
import runpy
from pathlib import Path

import pytest

from rareclass.demo import load_wine_quality

ROOT = Path(__file__).parents[1]
EXAMPLE = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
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
    assert all(word in output for word in ("threshold", "plain XGBoost", "CC BY 4.0"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(EXAMPLE.findall(page.read_text(encoding="utf-8"))), {})
