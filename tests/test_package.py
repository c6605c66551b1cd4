"""The package's own namespace, whose names are imported on first use."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import rareclass as rc


def test_type_checkers_see_the_names_that_programs_get():
    nodes = ast.walk(ast.parse(Path(rc.__file__).read_text(encoding="utf-8")))
    imports = [node for node in nodes if isinstance(node, ast.ImportFrom)]
    homes = {name.asname: node.module for node in imports for name in node.names if name.asname}
    assert sorted(homes) == rc.__all__
    for name, module in homes.items():
        assert getattr(rc, name) is getattr(sys.modules[module], name)


def test_an_unknown_name_is_an_attribute_error():
    with pytest.raises(AttributeError, match="no attribute 'Ensemble'"):
        _ = rc.Ensemble


def test_using_the_ensemble_imports_no_optional_library_and_no_report():
    code = "import sys; from rareclass import RareClassEnsemble; print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    modules = set(done.stdout.split())
    assert "rareclass._fit.run" in modules
    assert not modules & {"xgboost", "cupy", "dask", "matplotlib", "rareclass._evaluation"}
