"""The columns that the learners' settings constrain. A feature of several would escape that."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Mapping
from typing import Any

from rareclass._features.schema import Schema

_SIGNS = ("monotone_constraints", "monotone_constraint", "monotonic_cst", "mc")
_SETS = ("interaction_constraints", "interaction_cst")


def constrained_columns(schema: Schema, estimator: Any, params: Any) -> set[int]:
    """Those with a monotone constraint; or all, if it is limited which may interact."""
    every_column = set(range(len(schema.columns)))
    constrained = set()
    for name, value in _settings([estimator, params]):
        if value is None or name not in (*_SIGNS, *_SETS):
            continue
        if isinstance(value, str) and value.lstrip()[:1] in "([{":
            value = ast.literal_eval(value or "()")
        if isinstance(value, str) or (name in _SETS and len(value)):
            return every_column
        signs = value.items() if isinstance(value, Mapping) else enumerate(_as_sequence(value))
        named = [column for column, sign in signs if sign]
        constrained |= {
            j
            for j, (label, position) in enumerate(
                zip(schema.labels, schema.layout.kept, strict=True)
            )
            if label in named or position in named
        }
    return constrained


def _settings(holder: Any) -> Iterator[tuple[str, Any]]:
    """Each name and value, in lists, dicts and classifiers at any depth."""
    if hasattr(holder, "get_params") and not isinstance(holder, type):
        holder = holder.get_params(deep=False)
    if isinstance(holder, Mapping):
        for key, value in holder.items():
            yield str(key).rpartition("__")[2], value
            yield from _settings(value)
    elif isinstance(holder, list | tuple):
        for item in holder:
            yield from _settings(item)


def _as_sequence(signs: Any) -> Any:
    """XGBoost spells the sign of a lone column "(1)"."""
    return [signs] if isinstance(signs, int) else signs
