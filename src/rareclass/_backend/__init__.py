"""The one place that chooses where the work runs."""

from rareclass._backend.cpu import CpuBackend
from rareclass._backend.interface import Array, Backend, Rows, Scorer

__all__ = ["Array", "Backend", "Rows", "Scorer", "select_backend"]


def select_backend(device: str = "auto", n_jobs: int | None = None) -> Backend:
    """The backend for a user's `device` and `n_jobs`."""
    if device in ("auto", "cpu"):
        return CpuBackend(n_jobs)
    if isinstance(device, str) and device.startswith("cuda"):
        raise RuntimeError(
            f"device={device!r} needs a CUDA backend, which this version of rareclass does not "
            "have. Use device='cpu' or 'auto'."
        )
    raise ValueError(f"device must be 'auto' or 'cpu', not {device!r}.")
