import numpy as np
from numpy.typing import NDArray

from rareclass._forest import Forest

BLOCK_ROWS: int
LARGEST_VALUE: float
MAX_CATEGORIES: int

def instruction_sets() -> list[str]: ...
def validate_forest(forest: Forest) -> None: ...

class Scorer:
    def __init__(self, forest: Forest, instruction_set: str | None) -> None: ...
    @property
    def is_fused(self) -> bool: ...
    def score(self, x: NDArray[np.floating], out: NDArray[np.float32]) -> None: ...

class GapIndex:
    def __init__(self, edges: NDArray[np.float64]) -> None: ...
    def count(
        self, scores: NDArray[np.floating], is_event: NDArray[np.bool_], bins: NDArray[np.int64]
    ) -> None: ...
    def weigh(
        self,
        scores: NDArray[np.floating],
        is_event: NDArray[np.bool_],
        weights: NDArray[np.float64],
        bins: NDArray[np.float64],
    ) -> None: ...
