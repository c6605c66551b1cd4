"""The benchmark command stores what it finds, and can fail."""

from dataclasses import replace

import pytest
from benchmarks import results
from benchmarks.__main__ import main
from benchmarks.calls import cases, containers
from benchmarks.calls.call import of

import rareclass as rc


def test_on_large_tables_each_call_meets_each_container_and_table():
    def met(is_full):
        for shape, container, call in cases.matrix([10**7], is_full):
            yield call.name, container.name
            yield call.name, shape.kind, shape.columns

    assert set(met(is_full=False)) == set(met(is_full=True))


@pytest.mark.parametrize("git_script", [None, "#!/bin/sh\nexit 128"], ids=["absent", "failing"])
def test_a_run_needs_no_working_git(tmp_path, monkeypatch, git_script):
    (tmp_path / ".git").mkdir()
    if git_script:
        (tmp_path / "git").write_text(git_script)
        (tmp_path / "git").chmod(0o755)
    monkeypatch.setattr(results, "ROOT", tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert results.setup()["commit"] is None


def test_results_are_stored_and_shown_again(tmp_path, capsys):
    path = tmp_path / "calls.jsonl"
    assert main(["calls", "--rows", "1000", "--only", "^confusion", "--out", str(path)]) == 0
    printed = capsys.readouterr().out
    setup, records = results.read(path)
    assert setup["numpy"]
    installed = [name for name, each in containers.WITH_DASK.items() if each.is_installed()]
    assert {record["container"] for record in records} == set(installed) - {"sparse"}
    assert all(record["seconds"] > 0 and record["peer_seconds"] > 0 for record in records)
    assert main(["calls", "--show", str(path)]) == 0
    assert capsys.readouterr().out == printed


@pytest.mark.parametrize("work", [lambda g: rc.confusion(g.y, g.score, 0.9).tp, lambda g: 1 / 0])
def test_a_wrong_answer_or_an_error_fails_the_command(work, tmp_path, monkeypatch, capsys):
    (call,) = (call for call in cases.CALLS if call.name == "confusion")
    monkeypatch.setattr(cases, "CALLS", [replace(call, prepare=of(work))])
    options = "--rows", "1000", "--only", "numpy", "--out", str(tmp_path / "calls.jsonl")
    assert main(["calls", *options]) == 1
    assert "| Failed |" in capsys.readouterr().out
