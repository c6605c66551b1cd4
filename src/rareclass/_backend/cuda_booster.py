"""Launches the native booster's kernels in kernels/boost.cu."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from rareclass._backend.cuda_launch import CuPy, launch, prepare, signatures
from rareclass._backend.scheduling import chunks
from rareclass._core.arrays import Array, move, to_host
from rareclass._packed.boosting import NODE, Batch, Features, GrownRound, RowCounts, Trees

_THREADS = 256
_MAX_CELLS = 4160  # in a block: 64 features of 65 bins, or one with the most categories
_MIN_THREADS = 128
_TILE_ROWS_A_THREAD = 8
_MAX_SMALL_ROWS_A_BIN = 16  # in a node that keeps no histograms
_BLOCKS_A_MULTIPROCESSOR = 16
_HELD_NODES = 1 << 22  # of trees, between two visits to the host

# From kernels/boost_level.cuh. Records lie in arrays of 32-bit words.
_MAX_AT_ONCE = 64
_SEARCH_BYTES = 3432
_ROW_WORDS = 4
_OPEN_NODE_WORDS = 32
_TILE_WORDS = 3
_LEVEL_WORDS = 3
_NODE_WORDS = NODE.itemsize // 4

Step = Callable[[], None]


def bin_rows(cupy: CuPy, features: Features, x: Array) -> Array:
    x = cupy.ascontiguousarray(x.astype(np.float32, copy=False))
    bins = cupy.empty(x.shape, features.bin_type)
    launch(
        cupy,
        "boost.cu:bin_values",
        blocks=-(-x.size // _THREADS),
        threads=_THREADS,
        x=x,
        n_values=x.size,
        n_categories=move(features.n_categories, cupy),
        cuts=move(features.cuts, cupy),
        n_features=len(features.cuts),
        width=features.cuts.shape[1],
        is_wide=bins.itemsize > 1,
        bins=bins,
    )
    return bins


def boost(cupy: CuPy, batch: Batch) -> list[GrownRound]:
    grower = _Grower(cupy, batch)
    counts = grower.count_rows()
    stages = [grower.grow(trees) for trees in chunks(batch.n_trees, grower.n_held)]
    return [GrownRound(own, counted) for counted, *own in zip(counts, *stages, strict=True)]


def _most_blocks(cupy: CuPy) -> int:
    """In a launch. With more work than that, each block takes several pieces in turn."""
    return _BLOCKS_A_MULTIPROCESSOR * int(cupy.cuda.Device().attributes["MultiProcessorCount"])


class _Room(NamedTuple):
    """The most that a level can have. The kernels alone know how much it does."""

    n_nodes: int
    n_tiles: int
    n_slots: int


class _Grower:
    """A batch's memory on the device. Levels use its two sets of lists by turns."""

    def __init__(self, cupy: CuPy, batch: Batch) -> None:
        self._cupy = cupy
        self._batch = batch
        self._n_rounds = len(batch.rounds)
        self.n_held = min(batch.n_trees, max(1, _HELD_NODES // (self._n_rounds * batch.most_nodes)))

        features = batch.features
        self._threads = _THREADS if batch.most_rows > 4 * _THREADS else _MIN_THREADS
        self._tile_rows = _TILE_ROWS_A_THREAD * self._threads
        self._most_small_rows = _MAX_SMALL_ROWS_A_BIN * features.stride
        self._at_once = min(len(features.n_bins), _MAX_CELLS // features.stride, _MAX_AT_ONCE)
        self._most_blocks = _most_blocks(cupy)

        self._rooms = [self._room(depth) for depth in range(min(batch.max_depth, batch.most_rows))]
        self._levels = self._records(len(self._rooms), _LEVEL_WORDS)
        self._lists = [self._lists_for(self._rooms[turn::2] or self._rooms) for turn in range(2)]
        self._n_added = cupy.empty((self._n_rounds, self.n_held), np.uint32)
        self._shared = self._shared_arguments()

    def count_rows(self) -> list[RowCounts]:
        """Takes every root for a large node, and sums its histograms with ones for gradients."""
        histograms = self._cupy.zeros((self._n_rounds, self._batch.features.n_cells), np.uint64)
        self._open_roots(tree=0, most_small_rows=0)
        self._step("find_gradients", 0, self._rooms[0].n_tiles, 8, is_counting=True)()
        self._sum_histograms(0, histograms)()
        return RowCounts.of_rounds(histograms, self._batch.features)

    def grow(self, trees: slice) -> list[Trees]:
        """Up to `n_held` trees for each round."""
        steps = [self._step("find_gradients", 0, self._rooms[0].n_tiles, 8, is_counting=False)]
        for depth in range(len(self._rooms)):
            steps += self._level_steps(depth)
        self._n_added.fill(0)
        for tree in range(trees.start, trees.stop):
            self._open_roots(tree=tree)
            for step in steps:
                step()
        return self._fetch(trees.stop - trees.start)

    def _open_roots(self, **arguments: int) -> None:
        self._levels.fill(0)
        self._step("open_roots", 0, self._blocks_for(self._n_rounds), 0, **arguments)()

    def _level_steps(self, depth: int) -> list[Step]:
        room = self._rooms[depth]
        steps: list[Step] = []
        if room.n_slots:
            histograms = self._lists[depth % 2]["histograms"][: room.n_slots]
            steps += [partial(histograms.fill, 0), self._sum_histograms(depth, histograms)]
        steps.append(
            self._step("find_splits", depth, room.n_nodes, _SEARCH_BYTES + self._cell_bytes)
        )
        steps.append(self._step("move_rows", depth, room.n_tiles, 8))
        if depth + 1 < len(self._rooms):
            blocks = self._blocks_for(room.n_nodes)
            steps.append(
                self._step("open_children", depth, blocks, 0, next_level=self._levels[depth + 1])
            )
        return steps

    def _sum_histograms(self, depth: int, histograms: Array) -> Step:
        n_groups = -(-len(self._batch.signs) // self._at_once)
        blocks = self._rooms[depth].n_tiles * n_groups
        return self._step("sum_histograms", depth, blocks, self._cell_bytes, histograms=histograms)

    def _fetch(self, n_trees: int) -> list[Trees]:
        sizes = 1 + to_host(self._n_added)[:, :n_trees].astype(np.int32)
        ends = np.cumsum(sizes, dtype=np.int64).reshape(sizes.shape)
        starts = np.full(self._n_added.shape, -1, np.int64)
        starts[:, :n_trees] = ends - sizes
        out = self._records(int(ends[-1, -1]), _NODE_WORDS)
        arguments = {"starts": move(starts, self._cupy), "n_trees": starts.size, "out": out}
        self._step("gather_trees", 0, self._blocks_for(starts.size), 0, **arguments)()
        nodes = to_host(out).ravel().view(NODE)
        return list(map(Trees, sizes, np.split(nodes, ends[:-1, -1])))

    def _step(self, kernel: str, depth: int, blocks: int, shared_bytes: int, **own: Any) -> Step:
        """A launch for this level, with whichever arguments the kernel names."""
        following = self._lists[1 - depth % 2]
        known = self._shared | self._lists[depth % 2] | {"level": self._levels[depth]}
        known |= {f"next_{name}": following[name] for name in ("nodes", "tiles", "rows")}
        known |= {"parent_histograms": following["histograms"]} | own
        return prepare(
            self._cupy,
            f"boost.cu:{kernel}",
            blocks=min(blocks, self._most_blocks),
            threads=self._threads,
            shared_bytes=shared_bytes,
            **{name: known[name] for name in signatures("boost.cu")[kernel]},
        )

    def _room(self, depth: int) -> _Room:
        n_rows = len(self._batch.positions)
        n_nodes = min(self._n_rounds << depth, n_rows)
        n_large = int((self._batch.rounds["n_rows"] // (self._most_small_rows + 1)).sum())
        # A root's slot goes by its round. Deeper, a large node and its sibling take two.
        n_slots = min(n_nodes, 2 * n_large) if depth or not n_large else self._n_rounds
        return _Room(n_nodes, n_nodes + n_rows // self._tile_rows, n_slots)

    def _lists_for(self, rooms: list[_Room]) -> dict[str, Array]:
        room = _Room(*map(max, zip(*rooms, strict=True)))
        return {
            "rows": self._records(len(self._batch.positions), _ROW_WORDS),
            "nodes": self._records(room.n_nodes, _OPEN_NODE_WORDS),
            "tiles": self._records(room.n_tiles, _TILE_WORDS),
            "histograms": self._cupy.empty((room.n_slots, self._batch.features.n_cells), np.uint64),
        }

    def _shared_arguments(self) -> dict[str, Any]:
        batch = self._batch
        on_host = batch.features._asdict() | {"signs": batch.signs}
        on_host["rounds"] = batch.rounds.view(np.uint32)
        return {
            **batch._asdict(),
            **{name: move(array, self._cupy) for name, array in on_host.items()},
            "n_rounds": self._n_rounds,
            "n_features": len(batch.signs),
            "width": batch.features.cuts.shape[1],
            "stride": batch.features.stride,
            "is_wide": batch.bins.itemsize > 1,
            "at_once": self._at_once,
            "tile_rows": self._tile_rows,
            "most_small_rows": self._most_small_rows,
            "n_held": self.n_held,
            "most_nodes": batch.most_nodes,
            "n_added": self._n_added,
            "grown": self._records(self._n_added.size * batch.most_nodes, _NODE_WORDS),
        }

    @property
    def _cell_bytes(self) -> int:
        return 8 * self._at_once * self._batch.features.stride

    def _blocks_for(self, n_threads: int) -> int:
        return -(-n_threads // self._threads)

    def _records(self, count: int, n_words: int) -> Array:
        return self._cupy.empty((count, n_words), np.uint32)
