import numpy as np
from numpy.typing import NDArray

from rareclass._packed.boosting import Batch, Features
from rareclass._packed.calibration import Calibration
from rareclass._packed.forest import Forest
from rareclass._packed.gaps import GapTable
from rareclass._packed.linear import LinearTerms
from rareclass._packed.shap import ShapTrees
from rareclass._packed.surveyed import SurveyNodes

BLOCK_ROWS: int
LARGEST_VALUE: float
MAX_CATEGORIES: int
SHAP_LEVEL_BYTES: int

def key_of(name: str) -> int: ...
def hash_objects(
    values: list[object], keys: NDArray[np.uint64], is_missing: NDArray[np.bool_]
) -> bool: ...
def hash_integers(bits: NDArray[np.uint64], is_signed: bool, keys: NDArray[np.uint64]) -> None: ...
def hash_arrow(stream: object, keys: NDArray[np.uint64], is_missing: NDArray[np.bool_]) -> bool: ...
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
    features: Features,
    x: NDArray[np.floating],
    out: NDArray[np.unsignedinteger],
    instruction_set: str,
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
def shap_values(
    trees: ShapTrees, x: NDArray[np.floating], out: NDArray[np.float32], instruction_set: str
) -> None: ...

class KeyIndex:
    def __init__(self, keys: NDArray[np.uint64]) -> None: ...
    def position(self, key: int) -> int: ...
    def find(self, keys: NDArray[np.uint64], out: NDArray[np.int64]) -> None: ...

class Booster:
    def __init__(
        self, batch: Batch, round: bytes, instruction_set: str, n_threads: int
    ) -> None: ...
    def count(self, out: NDArray[np.uint64]) -> None: ...
    def grow(self, nodes_per_tree: NDArray[np.int32], nodes: NDArray[np.uint8]) -> None: ...

class Scorer:
    def __init__(self, forest: Forest, instruction_set: str | None) -> None: ...
    @property
    def is_fused(self) -> bool: ...
    def score(self, x: NDArray[np.floating], out: NDArray[np.float32]) -> None: ...
