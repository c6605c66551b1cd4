"""Arguments that NumPy takes and CuPy refuses, from CuPy 14's source."""

import numpy as np

_TAKE_A_SHAPE = {"arange", "full", "ones", "zeros"}
_TAKE_A_SEQUENCE = {"concatenate", "stack"}


def check_operands(*operands):
    for operand in operands:
        if isinstance(operand, list | tuple | range):
            raise TypeError(f"Unsupported type {type(operand)}")


def check_call(name, args, kwargs):
    if name in _TAKE_A_SHAPE:
        check_operands(*args[1:])
    elif name in _TAKE_A_SEQUENCE:
        _require_arrays(name, *args[0])
    elif name == "where" or isinstance(getattr(np, name), np.ufunc):
        check_operands(*args)
    else:
        _require_arrays(name, args[0])
        check_operands(*args, *(value for key, value in kwargs.items() if key != "axis"))
    if name in _OWN_RULES:
        _OWN_RULES[name](*args, **kwargs)


def _is_array(value):
    return hasattr(value, "__cuda_array_interface__")


def _require_arrays(name, *values):
    for value in values:
        if not _is_array(value):
            raise TypeError(f"{name} takes CuPy arrays, not {type(value)}")


def _interp(x, knots, heights):
    _require_arrays("interp", knots, heights)
    if not x.flags.c_contiguous:
        raise NotImplementedError("interp takes only a C-contiguous x")


def _isin(values, members):
    _require_arrays("isin", members)


def _searchsorted(rising, values, side="left"):
    if not (_is_array(values) or isinstance(values, int | float)):
        raise NotImplementedError("searchsorted looks for arrays or Python numbers only")


def _sort(array, axis=-1, kind=None):
    if kind not in (None, "stable"):
        raise ValueError(f"kind must be None or 'stable', not {kind!r}")


def _where(condition, a, b):
    if not hasattr(condition, "astype"):
        raise TypeError("CuPy's where takes an array or a NumPy scalar as its condition, no bool")


_OWN_RULES = {
    "argsort": _sort,
    "interp": _interp,
    "isin": _isin,
    "searchsorted": _searchsorted,
    "sort": _sort,
    "where": _where,
}
