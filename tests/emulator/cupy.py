"""A stand-in for CuPy over NumPy, strict where CuPy is strict.

Arrays refuse implicit conversion, host operands and use from another device. Reductions give 0-d
arrays, float32 arithmetic takes subnormals for zero, and new memory holds rubbish. Only the
functions of `ArrayModule` exist, and a few for the benchmarks. Each call must pass the checks in
cupy_rules.py, and if CuPy is installed, it must also fit the real function's signature.
"""

import contextlib
import inspect
import operator
from types import SimpleNamespace

import numpy as np

from emulator import cupy_rules, machine, meter
from emulator.kernels import RawModule  # noqa: F401
from rareclass._core.array_module import ArrayModule

try:
    import cupy as real
except ImportError:
    real = None

FUNCTIONS = [name for name in vars(ArrayModule) if not name.startswith("_")]
FUNCTIONS += ["quantile", "sin"]  # for the benchmarks
METHODS = [
    *("all", "any", "argmax", "argmin", "max", "mean", "min", "std", "sum"),
    *("copy", "fill", "ravel", "reshape", "take", "view"),
]
_MOVES_BITS = {
    "ascontiguousarray",
    "concatenate",
    "copy",
    "fill",
    "ravel",
    "reshape",
    "stack",
    "take",
    "view",
}

float32, float64, int64, uint64 = np.float32, np.float64, np.int64, np.uint64


class OutOfMemoryError(MemoryError):
    pass


cuda = SimpleNamespace(
    Device=machine.Device,
    Event=machine.Event,
    Stream=machine.Stream,
    get_elapsed_time=machine.get_elapsed_time,
    get_current_stream=machine.get_current_stream,
    get_allocator=machine.get_allocator,
    set_allocator=lambda allocator: None,  # each array's bounds are exact anyway
    using_allocator=machine.using_allocator,
    runtime=SimpleNamespace(
        getDeviceCount=lambda: machine.N_DEVICES,
        driverGetVersion=lambda: 13000,
        runtimeGetVersion=lambda: 13000,
        getDeviceProperties=lambda number: {
            "name": b"Emulator",
            "major": 9,
            "minor": 0,
            "totalGlobalMem": machine.MEMORY,
        },
    ),
)


def get_default_memory_pool():
    return machine.default_pool


class ndarray:
    __hash__ = None

    def __init__(self, values):
        if values.dtype.kind not in "biufc":
            raise ValueError(f"Unsupported dtype {values.dtype}")
        if values.base is None and values.nbytes > machine.log.largest_allocation:
            raise OutOfMemoryError(f"Out of memory allocating {values.nbytes:,} bytes")
        self._values, self.device = values, machine.Device()
        if meter.running:
            meter.running.allocated(values, is_from_driver=machine.get_allocator()())

    def __getattr__(self, name):
        if name in METHODS:
            return lambda *args, **kwargs: _call(
                name, getattr(np.ndarray, name), self, *args, **kwargs
            )
        if name in ("dtype", "itemsize", "nbytes", "ndim", "shape", "size", "strides"):
            return getattr(self._values, name)
        raise AttributeError(name)

    @property
    def T(self):
        return _call("view", np.transpose, self)

    @property
    def flags(self):
        return SimpleNamespace(c_contiguous=self._values.flags.c_contiguous)

    @property
    def data(self):
        return SimpleNamespace(ptr=self._values.ctypes.data)

    @property
    def __cuda_array_interface__(self):
        return {"emulated": self}

    def __array__(self, *args, **kwargs):
        raise TypeError("Implicit conversion to a NumPy array is not allowed.")

    def __array_ufunc__(self, ufunc, method, *inputs):
        if method != "__call__":
            raise TypeError(f"The stand-in has no {ufunc.__name__}.{method}.")
        return _elementwise(ufunc, *inputs)

    def __array_function__(self, function, types, args, kwargs):
        return __getattr__(function.__name__)(*args, **kwargs)

    def __reduce__(self):
        raise TypeError("This pickle would not open without a GPU.")

    def __len__(self):
        return len(self._values)

    def __getitem__(self, index):
        if isinstance(index, int | slice) and self.device.id != machine.Device().id:
            with self.device:  # a view needs no kernel
                return self[index]
        return _call("view", operator.getitem, self, index)

    def __setitem__(self, index, values):
        cupy_rules.check_operands(values)
        _call("view", _assign, self, index, values)

    def astype(self, dtype, order="K", copy=True):
        name = "view" if self.dtype == dtype else "astype"
        return _call(name, lambda values: values.astype(dtype, order, copy=copy), self)

    def get(self):
        machine.log.downloads.append(self.size)
        if meter.running:
            meter.running.waited(self.nbytes)
        return self._values.copy()

    def item(self):
        return self.get().item()

    def tolist(self):
        return self.get().tolist()

    def __bool__(self):
        return bool(self.item())

    def __int__(self):
        return int(self.item())

    def __float__(self):
        return float(self.item())


def _define_operators():
    def define(name, function):
        setattr(ndarray, f"__{name}__", lambda *operands: _elementwise(function, *operands))

    for name in "add sub mul matmul truediv floordiv mod pow and or xor lshift rshift".split():  # noqa: SIM905
        function = getattr(operator, f"__{name}__")
        define(name, function)
        define(f"r{name}", lambda a, b, function=function: function(b, a))
        define(f"i{name}", getattr(operator, f"__i{name}__"))
    for name in "eq", "ne", "lt", "le", "gt", "ge", "neg", "invert":
        define(name, getattr(operator, name))


_define_operators()


def unwrap(value, flush=False):
    """The NumPy arrays behind an operation's arguments, once they prove fit for it."""
    if isinstance(value, tuple | list):
        return type(value)(unwrap(item, flush) for item in value)
    if isinstance(value, np.ndarray):
        raise TypeError("Unsupported type <class 'numpy.ndarray'>")
    if not isinstance(value, ndarray):
        return value
    if value.device.id != machine.Device().id:
        raise ValueError(f"The array is on device {value.device.id}, which is not the current one.")
    machine.record("work", machine.get_current_stream())
    values = value._values
    if flush and values.dtype == np.float32:
        is_subnormal = (np.abs(values) < np.finfo(np.float32).tiny) & (values != 0)
        if is_subnormal.any():
            return np.where(is_subnormal, values * 0, values)
    return values


def _wrap(result):
    if isinstance(result, tuple):
        return tuple(map(_wrap, result))
    return None if result is None else ndarray(np.asarray(result))


def _call(name, function, *args, **kwargs):
    flush = name not in _MOVES_BITS
    options = {key: unwrap(value, flush) for key, value in kwargs.items()}
    operands = unwrap(args, flush)
    with np.errstate(all="ignore"):
        result = function(*operands, **options)
    if meter.running:
        own_name = name if name in FUNCTIONS else function.__name__
        meter.running.called(own_name, (*operands, *options.values()), result)
    return _wrap(result)


def _elementwise(function, *operands):
    cupy_rules.check_operands(*operands)
    return _call("arithmetic", function, *operands)


def _assign(target, index, values):
    """On a GPU, any one of several writes to an element may be the last."""
    indices = index if isinstance(index, tuple) else (index,)
    may_repeat = any(isinstance(each, np.ndarray) and each.dtype != bool for each in indices)
    if not (may_repeat and np.ndim(values)):
        target[index] = values
        return
    expected = values.astype(target.dtype)
    target[index] = expected
    found = target[index]
    if not np.array_equal(found, np.broadcast_to(expected, found.shape), equal_nan=True):
        raise ValueError("Different values were assigned to one element, in no defined order.")


# CuPy allows more, but at real sizes they would take tens of GB. See NVIDIA/cccl#912.
_MAX_COUNTED_BINS = 8192


def _bincount(x, weights=None, minlength=0):
    counts = np.bincount(x, weights, minlength)
    if weights is None and len(counts) > _MAX_COUNTED_BINS:
        raise MemoryError("CUB would take about 2 kB of scratch memory a bin; use sum_by_bin.")
    return counts if x.size else counts.astype(np.intp)  # even with weights


def __getattr__(name):
    if name not in FUNCTIONS:
        raise AttributeError(f"{name} is not in ArrayModule. Check CuPy's own, then add it there.")
    on_host = _bincount if name == "bincount" else getattr(np, name)

    def function(*args, **kwargs):
        signature.bind(*args, **kwargs)
        cupy_rules.check_call(name, args, kwargs)
        return _call(name, on_host, *args, **kwargs)

    signature = inspect.signature(lambda *args, **kwargs: None)
    with contextlib.suppress(ValueError):  # ufuncs have none
        signature = inspect.signature(getattr(real, name)) if real else signature
    globals()[name] = function
    return function


def empty(shape, dtype=float, order="C"):
    values = np.empty(shape, dtype, order)
    values.ravel("K").view(np.uint8)[:] = 0xA5
    return ndarray(values)


def asarray(values, dtype=None, *, blocking=False):
    if hasattr(values, "__cuda_array_interface__"):
        array = values.__cuda_array_interface__["emulated"]
        return array if dtype is None else array.astype(dtype, copy=False)
    array = ndarray(np.array(values, dtype))
    machine.log.uploads.append(array.size)
    if meter.running and blocking:
        meter.running.waited()
    return array


class _Generator:
    def __init__(self, seed):
        self._on_host = np.random.default_rng(seed)

    def random(self, size, dtype=np.float64):
        return ndarray(self._on_host.random(size, dtype))

    def standard_normal(self, size, dtype=np.float64):
        return ndarray(self._on_host.standard_normal(size, dtype))


def _choice(n, size, replace):
    return ndarray(np.random.default_rng(0).choice(n, size, replace))


random = SimpleNamespace(default_rng=_Generator, choice=_choice)
