"""`help()` is enough: every public name documents its parameters, its result and its members."""

import dataclasses
import inspect
import re
from functools import cached_property

import pytest

import rareclass as rc
import rareclass.demo

ENTRY = re.compile(r"^(\*{0,2}\w+(?:, \*{0,2}\w+)*)(?: :.*)?$", re.MULTILINE)


def is_ours(value):
    return getattr(value, "__module__", "").startswith("rareclass")


def public_values():
    for module in rc, rc.sampling:
        for name in module.__all__:
            if callable(value := getattr(module, name)):
                yield name, value
    yield "load_wine_quality", rareclass.demo.load_wine_quality


def members_of(cls):
    """Those that rareclass defines. scikit-learn writes the `set_..._request` methods."""
    for base in filter(is_ours, cls.__mro__):
        for name, member in vars(base).items():
            if not name.startswith("_") and not re.fullmatch(r"set_\w+_request", name):
                yield name, member


def section(value, heading):
    match = re.search(rf"^{heading}\n-+\n(.*?)(?=^\w[\w ]*\n-+$|\Z)", doc_of(value), re.S | re.M)
    return match[1] if match else ""


def doc_of(value):
    return inspect.cleandoc(value.__doc__ or "")


def names_in(value, heading):
    entries = ENTRY.findall(section(value, heading))
    return {name.lstrip("*") for entry in entries for name in entry.split(", ")}


def parameters_of(value):
    return {name for name in inspect.signature(value).parameters if name not in ("self", "cls")}


def is_documented_property(member):
    return isinstance(member, property | cached_property) and bool(doc_of(member))


def faults_of_function(function):
    if not doc_of(function):
        yield "has no docstring"
    if differing := parameters_of(function) ^ names_in(function, "Parameters"):
        yield f"has parameters and documented ones that differ in {sorted(differing)}"
    gives_nothing = inspect.signature(function).return_annotation in (None, "None")
    if not gives_nothing and not section(function, "Returns") + section(function, "Yields"):
        yield "does not document its result"


def faults_of_class(cls):
    if not doc_of(cls):
        yield "has no docstring"
    documented = names_in(cls, "Parameters") | names_in(cls, "Attributes")
    is_a_result = section(cls, "Attributes") and not section(cls, "Parameters")
    fields = set(getattr(cls, "_fields", ()))
    if dataclasses.is_dataclass(cls):
        fields = {field.name for field in dataclasses.fields(cls)}
    elif is_ours(cls.__init__) and not is_a_result:
        fields = parameters_of(cls.__init__)
    if lacking := {name for name in fields - documented if not name.startswith("_")}:
        yield f"does not document {sorted(lacking)}"
    for name, member in members_of(cls):
        if inspect.isfunction(function := getattr(member, "__func__", member)):
            yield from (f"{name} {fault}" for fault in faults_of_function(function))
        elif name not in documented | fields and not is_documented_property(member):
            yield f"{name} is not documented"


PUBLIC = dict(public_values())


@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_name_is_documented(name):
    value = PUBLIC[name]
    faults = faults_of_class if inspect.isclass(value) else faults_of_function
    assert not list(faults(value))


def test_the_checks_see_faults():
    class Sloppy:
        """Something."""

        limit = 3

        def __init__(self, size): ...

        @property
        def width(self): ...

        def run(self, rows) -> int:
            """Runs."""

    Sloppy.__module__ = Sloppy.__init__.__module__ = "rareclass.sloppy"
    faults = list(faults_of_class(Sloppy))
    assert [fault.split()[0] for fault in faults] == ["does", "limit", "width", "run", "run"]
