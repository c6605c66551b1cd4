import numpy as np
from numpy.typing import NDArray

from rareclass._packed.boosting import Batch, Features, Trees
from rareclass._packed.calibration import Calibration
from rareclass._packed.forest import Forest
from rareclass._packed.gaps import GapTable
from rareclass._packed.linear import LinearTerms
from rareclass._packed.surveyed import SurveyNodes

BLOCK_ROWS: int
LARGEST_VALUE: float
MAX_CATEGORIES: int

def instruction_sets() -> list[str]: ...
def validate_forest(forest: Forest) -> None: ...
def calibrate(
    scores: NDArray[np.float32], calibration: Calibration, out: NDArray[np.float64]
) -> None: ...
def bin_negatives(
    table: GapTable,
    scores: NDArray[np.floating],
    is_event: NDArray[np.bool_],
    weights: NDArray[np.float64] | None,
    bins: NDArray[np.number],
) -> None: ...
def bin_rows(
    features: Features, x: NDArray[np.floating], out: NDArray[np.uint16], instruction_set: str
) -> None: ...
def survey_splits(
    nodes: SurveyNodes,
    x: NDArray[np.float32],
    nearest: NDArray[np.float32],
    saw_missing: NDArray[np.bool_],
) -> None: ...
def score_linear(
    rounds: LinearTerms, x: NDArray[np.floating], out: NDArray[np.float32], instruction_set: str
) -> None: ...

class Booster:
    def __init__(self, batch: Batch, number: int, instruction_set: str) -> None: ...
    def grow(self, trees: Trees) -> None: ...

class Scorer:
    def __init__(self, forest: Forest, instruction_set: str | None) -> None: ...
    @property
    def is_fused(self) -> bool: ...
    def score(self, x: NDArray[np.floating], out: NDArray[np.float32]) -> None: ...
