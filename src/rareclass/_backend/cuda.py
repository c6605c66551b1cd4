"""CuPy and the CUDA kernels, on one device and the caller's stream."""

from __future__ import annotations

import math
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from rareclass._backend import cuda_booster
from rareclass._backend.cuda_launch import CuPy, gpu_number, launch, stride_through
from rareclass._backend.cuda_pool import pooled_memory
from rareclass._backend.cuda_scorer import CudaScorer
from rareclass._backend.cuda_track import CudaTrack
from rareclass._backend.interface import Item, Result
from rareclass._backend.scheduling import chunks, on_threads, thread_count
from rareclass._core.arrays import Array, is_cudf
from rareclass._packed.boosting import Batch, Features, GrownRound
from rareclass._packed.gaps import GapTable
from rareclass._packed.tracks import StoredTrack, TrackRule

if TYPE_CHECKING:
    from rareclass._packed.calibration import Calibration
    from rareclass._packed.forest import Forest

_CHUNK_VALUES = 1 << 26  # of a table, on the device at a time
_THREADS = 256
_SLOTS = 2048  # kSlots in sweep.cu
_MAX_ROUNDS_AT_ONCE = 8


def why_no_gpu() -> str | None:
    """None if a GPU works. CuPy imports without one, so only asking the driver tells."""
    try:
        import cupy

        return None if cupy.cuda.runtime.getDeviceCount() else "CUDA finds no device."
    except ImportError as error:
        return f"CuPy cannot be imported ({error}). Install rareclass's cuda13 extra."
    except RuntimeError as error:
        return f"CUDA does not start ({error})."


class CudaBackend:
    """See `Backend`. `inputs` are the user's arguments that are already on a GPU."""

    def __init__(self, number: int | None, n_jobs: int | None, inputs: Sequence[Any]) -> None:
        if reason := why_no_gpu():
            raise RuntimeError(f"device='cuda' needs a working GPU. {reason} Or use device='cpu'.")
        import cupy

        self.xp: CuPy = cupy
        self._number, self._n_jobs = self._choose_device(number, inputs), n_jobs
        self._has_cudf = any(map(is_cudf, inputs))
        self.device = f"cuda:{self._number}"

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker that is sent a part uses its own GPU."""
        return CudaBackend, (None, self._n_jobs, ())

    def __enter__(self) -> Self:
        cuda = self.xp.cuda
        with ExitStack() as stack:
            stack.enter_context(cuda.Device(self._number))
            stack.enter_context(pooled_memory(self.xp))
            # cuDF works on the default stream whatever the caller's is. So wait for the caller's,
            # join cuDF there, and finish before returning.
            if self._has_cudf and cuda.get_current_stream().ptr != cuda.Stream.null.ptr:
                cuda.get_current_stream().synchronize()
                stack.enter_context(cuda.Stream.null)
                stack.callback(cuda.Stream.null.synchronize)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *exception: Any) -> None:
        _, error, trace = exception
        with self._stack:
            if isinstance(error, MemoryError):
                # A notebook keeps the last traceback, and with it every array in its frames.
                traceback.clear_frames(trace)
                self.xp.get_default_memory_pool().free_all_blocks()
                raise MemoryError(
                    f"Out of memory while working on {self.device}: {error}\nFree some GPU memory; "
                    "or pass the table from the host, which streams it; or use device='cpu'."
                ) from error

    @property
    def n_threads(self) -> int:
        return thread_count(self._n_jobs)

    def chunks(self, n_rows: int, n_columns: int, least_rows: int = 0) -> list[slice]:
        return chunks(n_rows, max(1, _CHUNK_VALUES // n_columns))

    def map(self, work: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        return map(work, items)  # one chunk fills the device

    def map_rounds(
        self, train: Callable[[Item], Result], rounds: Sequence[Item], device: str
    ) -> Iterator[Result]:
        # XGBoost does not promise that concurrent training on one GPU is safe, so it is opt-in.
        n_threads = self.n_threads
        if device != "cpu":
            n_threads = min(n_threads, _MAX_ROUNDS_AT_ONCE) if self._n_jobs else 1
        cuda = self.xp.cuda
        allocator = cuda.get_allocator()
        stream = cuda.get_current_stream()
        stream.synchronize()  # a per-thread default stream is another stream in each worker

        def in_context(item: Item) -> Result:
            with cuda.Device(self._number), stream, cuda.using_allocator(allocator):
                return train(item)

        return on_threads(in_context, rounds, n_threads)

    def bin_rows(self, features: Features, x: Array) -> Array:
        return cuda_booster.bin_rows(self.xp, features, x)

    def boost(self, batch: Batch) -> list[GrownRound]:
        return cuda_booster.boost(self.xp, batch)

    def compile(self, forest: Forest) -> CudaScorer:
        return CudaScorer(self.xp, forest)

    def track(self, rule: TrackRule, stored: StoredTrack) -> CudaTrack:
        return CudaTrack(self.xp, rule, stored.moved(self.xp))

    def calibrate(self, scores: Array, calibration: Calibration) -> Array:
        out = self.xp.empty(len(scores), np.float64)
        arguments: dict[str, Any] = vars(calibration) | {"scores": scores, "out": out}
        # Unlike `move`, this does not wait for the work that is queued.
        arguments |= {name: self.xp.asarray(arguments[name]) for name in ("knots", "heights")}
        arguments["n_knots"] = len(calibration.knots)
        blocks, n_rows = -(-len(scores) // _THREADS), len(scores)
        kernel = "calibrate.cu:calibrate"
        launch(self.xp, kernel, blocks=blocks, threads=_THREADS, n_rows=n_rows, **arguments)
        return out

    def comparable(self, scores: Array) -> Array:
        """CuPy takes float32 subnormals for zero, so scores that have any become float64."""
        xp = self.xp
        scores = xp.ascontiguousarray(scores)
        if scores.dtype != np.float32:
            return scores
        bits, found = scores.view(np.uint32), xp.zeros(1, np.uint32)
        stride_through(xp, "sweep.cu:find_subnormal", len(scores), bits=bits, found=found)
        if not found.item():
            return scores
        size = bits & 0x7FFFFFFF
        tiny = size.astype(np.float64) * xp.where(size == bits, 2.0**-149, -(2.0**-149))
        return xp.where(size < 0x00800000, tiny, scores.astype(np.float64))

    def positions(self, mask: Array) -> Array:
        xp = self.xp
        if not mask.flags.c_contiguous or mask.data.ptr % 8:  # type: ignore[attr-defined]
            mask = mask.copy()
        # `flatnonzero` would write and read a running count for every row.
        rows, count = xp.empty(len(mask) // 32, np.int64), xp.zeros(1, np.int64)
        stride_through(
            xp,
            "sweep.cu:list_true",
            len(mask),
            mask=mask,
            capacity=len(rows),
            rows=rows,
            count=count,
        )
        n_true = count.item()
        return xp.sort(rows[:n_true]) if n_true <= len(rows) else xp.flatnonzero(mask)

    def running_sums(self, values: Array) -> Array:
        xp = self.xp
        if values.dtype.kind == "f" and len(values):
            # A parallel scan rounds each sum differently, so one may fall below the one before.
            # On a grid of the total's last bit, every sum is exact.
            step = 2 * math.ulp(float(values.sum()))
            values = xp.ceil(values / step) * step
        return xp.cumsum(xp.concatenate([xp.zeros(1, values.dtype), values]))

    def bin_negatives(
        self, edges: GapTable, scores: Array, is_event: Array, weights: Array | None
    ) -> Array:
        xp = self.xp
        bins = xp.zeros(edges.n_bins, np.int64 if weights is None else np.float64)
        kernel, slot_bytes, own = "count_negatives", 8, {}
        if weights is not None:
            kernel, slot_bytes, own = (
                "weigh_negatives",
                12,
                {"weights": xp.ascontiguousarray(weights)},
            )
        stride_through(
            xp,
            f"sweep.cu:{kernel}",
            len(scores),
            shared_bytes=_SLOTS * slot_bytes,
            scores=xp.ascontiguousarray(scores),
            is_double=scores.dtype == np.float64,
            is_event=xp.ascontiguousarray(is_event),
            bins=bins,
            n_bins=len(bins),
            **edges._asdict(),
            **own,
        )
        return bins

    def _choose_device(self, asked: int | None, inputs: Sequence[Any]) -> int:
        cuda = self.xp.cuda
        current, n_devices = cuda.Device().id, cuda.runtime.getDeviceCount()
        if asked is not None and asked >= n_devices:
            raise RuntimeError(f"device='cuda:{asked}', but the last GPU is cuda:{n_devices - 1}.")
        # cuDF always uses the current device. An empty array is on none.
        arrays = [
            self.xp.asarray(x) if not isinstance(x, self.xp.ndarray) else x
            for x in inputs
            if not is_cudf(x)
        ]
        found = {gpu_number(array) for array in arrays if array.size}
        found |= {current for value in inputs if is_cudf(value)}
        if len(wanted := found if asked is None else found | {asked}) > 1:
            raise ValueError(
                f"device and the data name different GPUs, {sorted(wanted)}. Put all the inputs "
                "on one, and use device='auto'."
            )
        return wanted.pop() if wanted else current
