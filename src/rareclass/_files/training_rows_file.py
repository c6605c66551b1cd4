"""What a file in format 3 knows of the training rows: some hashes, and when they end."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

import numpy as np

from rareclass._core.arrays import Array
from rareclass._features.input_column import Reading
from rareclass._features.schema import Schema
from rareclass._files.archive import finite, require
from rareclass._model.own_rows import OwnRows
from rareclass._model.state import Model, RatesEnd


def write_training_rows(model: Model) -> tuple[dict[str, Any], dict[str, Array]]:
    """The manifest's keys, and the arrays."""
    own = model.own_rows and asdict(model.own_rows)
    arrays = {"own_rows": own.pop("hashes")} if own else {}
    return {"own_rows": own, "rates_end": model.rates_end and model.rates_end._asdict()}, arrays


def read_own_rows(manifest: Any, arrays: dict[str, Array]) -> OwnRows | None:
    if (facts := manifest.get("own_rows")) is None:
        return None
    hashes = arrays["own_rows"]
    sizes = [int(facts[name]) for name in ("n_trained", "n_pairs", "n_compared")]
    own = OwnRows(hashes, bool(facts["are_events"]), *sizes)
    is_vector = hashes.dtype == np.uint32 and hashes.ndim == 1 and len(hashes) > 0
    are_counts = min(own.n_trained, own.n_compared) > 0 and own.n_pairs >= 0
    require(is_vector and (hashes[1:] > hashes[:-1]).all() and are_counts, "bad hashes of rows")
    return own


def read_rates_end(manifest: Any, schema: Schema) -> RatesEnd | None:
    if (facts := manifest.get("rates_end")) is None:
        return None
    column = facts["column"]
    is_number = column is None or (
        column >= 0 and schema.columns[column].can_be_read_as(Reading.NUMBER)
    )
    require(is_number, "bad clock")
    return RatesEnd(finite(facts["time"]), bool(facts["is_date"]), column)
