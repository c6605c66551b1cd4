"""The scoring kernels, on random forests that no learner would be kind enough to grow."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

import reference
from rareclass import _kernels
from rareclass._backend import select_backend
from rareclass._backend.cpu import CpuScorer
from rareclass._core.arrays import move, to_host
from rareclass._packed.forest import DTYPES, Forest
from support import BARE, CPU_ONLY, quick, rare

pytestmark = pytest.mark.devices

CUTS = np.float32([-np.inf, -1e38, -1.5, -1e-45, 0, 1e-45, 0.1, 0.7, 2**24, 1e38, np.inf])
N_CATEGORIES = [0, 0, 1, 0, 5, 32, 70]


def random_forest(rng, rounds, cuts=CUTS, chain=False):
    """`rounds` lists each round's trees by their number of leaves."""
    nodes, categories = [], []
    for n_leaves in (size for trees in rounds for size in trees):
        tree, leaves = [None], [0]
        while len(leaves) < n_leaves:
            parent = leaves.pop(-rng.integers(2) if chain else rng.integers(len(leaves)))
            tree[parent] = len(tree)
            leaves = [len(tree), *leaves, len(tree) + 1]
            tree += [None, None]
        for left in tree:
            if left is None:
                nodes.append((-1, -1, rng.normal(), 0, 0))
                continue
            feature = rng.integers(len(N_CATEGORIES))
            codes = np.flatnonzero(rng.random(N_CATEGORIES[feature]) < 0.4)
            categories += codes.tolist()
            nodes.append((feature, left, rng.choice(cuts), rng.integers(2), len(codes)))
    names = ("feature", "left", "value", "missing_right", "set_size")
    arrays = dict(zip(names, zip(*nodes, strict=True), strict=True)) | {
        "n_categories": N_CATEGORIES,
        "trees_per_round": list(map(len, rounds)),
        "nodes_per_tree": [2 * size - 1 for trees in rounds for size in trees],
        "categories": categories,
        "cover": np.ones(len(nodes)),
        "gain": np.ones(len(nodes)),
    }
    return Forest(**{name: np.array(array, DTYPES[name]) for name, array in arrays.items()})


def random_rows(rng, n_rows):
    """Values on the cuts and one step either side, NaN, and valid and invalid codes."""
    values = [*CUTS, *np.nextafter(CUTS, np.inf), *np.nextafter(CUTS, -np.inf), -0.0, np.nan]
    X = rng.choice(np.float32(values), (n_rows, len(N_CATEGORIES)))
    for j in np.flatnonzero(N_CATEGORIES):
        X[:, j] = np.where(rng.random(n_rows) < 0.8, rng.integers(-1, N_CATEGORIES[j] + 1), X[:, j])
        X[::2, j] = rng.integers(-1, N_CATEGORIES[j] + 1, len(X[::2]))
    return X


def score(forest, X, engine="fused"):
    backend = select_backend()
    scorer = backend.compile(forest)
    assert scorer.engine.startswith(engine)
    return to_host(scorer(move(X, backend.xp)))


def check(forest, X, engine="fused"):
    walked = CpuScorer(forest, None)(X)
    # The sigmoid and the final rounding are in float32.
    assert_allclose(walked[:150], reference.mean_score(forest, X[:150]), rtol=4e-7)
    assert_array_equal(score(forest, X, engine), walked)


LEAVES = st.sampled_from([1, 2, 3, 15, 16, 17, 32, 33, 64, 65, 255, 256]) | st.integers(1, 256)


@given(
    rounds=st.lists(st.lists(LEAVES, min_size=1, max_size=4), min_size=1, max_size=3),
    n_rows=st.sampled_from([1, 27, 28, 44, 80, 511, 512, 513, 600, 1024, 1200]),
    chain=st.booleans(),
    seed=st.integers(0, 2**32),
)
def test_engines_match_the_reference_and_each_other(isa, rounds, n_rows, chain, seed):
    rng = np.random.default_rng(seed)
    check(random_forest(rng, rounds, chain=chain), random_rows(rng, n_rows))


@CPU_ONLY
@pytest.mark.parametrize("n_cuts", [12, 13, 31, 32, 33, 45, 150])
def test_a_feature_with_many_cuts(isa, rng, n_cuts):
    """Each is asked twice, with missing values on either side."""
    cuts = np.float32([*rng.normal(size=n_cuts - 1), np.inf])
    X = random_rows(rng, 1100)
    values = [*cuts, *np.nextafter(cuts, -np.inf), np.nan]
    is_numeric = np.equal(N_CATEGORIES, 0)
    X[:, is_numeric] = rng.choice(np.float32(values), (len(X), is_numeric.sum()))
    check(random_forest(rng, [[200] * 8], cuts), X)


@pytest.mark.sanitized
def test_every_size_of_leaf_table(isa, rng):
    check(random_forest(rng, [range(16, 257, 16), range(1, 257, 16)]), random_rows(rng, 2048))


@pytest.mark.parametrize("n_trees", [16, 17, 19, 20, 21, 41])
def test_rounds_around_the_size_of_a_batch_of_trees(isa, rng, n_trees):
    check(random_forest(rng, [[5] * n_trees] * 2), random_rows(rng, 512))


@pytest.mark.sanitized
def test_a_tree_with_too_many_leaves_is_walked(isa, rng):
    check(random_forest(rng, [[4, 257], [40] * 3], chain=True), random_rows(rng, 600), "walk")


@CPU_ONLY
def test_a_forest_with_too_many_cuts_is_walked(rng):
    forest = random_forest(rng, [[256] * 10])
    forest = Forest.join([forest] * 80)
    forest = replace(forest, value=rng.normal(size=len(forest.value)).astype(np.float32))
    check(forest, random_rows(rng, 5), "walk")


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "layout",
    [
        np.asfortranarray,
        lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
        lambda X: X.repeat(2, 1)[:, ::2],
    ],
)
def test_memory_layout_does_not_matter(isa, rng, dtype, layout):
    forest, X = random_forest(rng, [[20] * 5]), random_rows(rng, 520)
    assert_array_equal(score(forest, layout(X.astype(dtype))), CpuScorer(forest, None)(X))


def test_sigmoid_is_accurate_and_never_zero(rng):
    margins = np.float32([*np.linspace(-86, 30, 301), 0, -1e30, 1e30])
    leaf, row = random_forest(rng, [[1]]), random_rows(rng, 1)
    scores = [score(replace(leaf, value=m[None]), row)[0] for m in margins]
    assert_allclose(scores[:-3], expit(margins[:-3].astype(float)), rtol=3e-7)
    assert scores[-3] == 0.5
    assert 0 < scores[-2] < 1e-37
    assert scores[-1] == 1


def test_rounds_split_and_join(rng):
    forest = random_forest(rng, [[3, 9], [1], [30, 2, 2]])
    assert [len(part.nodes_per_tree) for part in forest.rounds()] == [2, 1, 3]
    for name in DTYPES:
        assert_array_equal(getattr(Forest.join(forest.rounds()), name), getattr(forest, name))


@given(name=st.sampled_from(sorted(DTYPES.keys() - {"cover", "gain"})), seed=st.integers(0, 2**32))
def test_a_damaged_forest_is_refused_or_scored_correctly(isa, name, seed):
    rng = np.random.default_rng(seed)
    forest, X = random_forest(rng, [[6, 20], [9]]), random_rows(rng, 100)
    array = getattr(forest, name).copy()
    array[rng.integers(len(array))] = rng.choice(
        [-(2**31), -2, -1, 0, 1, 2, 7, 70, 2**31 - 1]
    ).astype(array.dtype)
    damaged = replace(forest, **{name: array})
    try:
        _kernels.validate_forest(damaged)
    except ValueError:
        with pytest.raises(ValueError, match="invalid forest"):
            score(damaged, X)
    else:
        assert_array_equal(score(damaged, X), CpuScorer(damaged, None)(X))


def test_the_kernel_checks_its_input(rng):
    forest = random_forest(rng, [[4]])
    with pytest.raises(ValueError, match="number of columns"):
        score(forest, np.zeros((2, 3)))
    with pytest.raises(ValueError, match="float32 or float64"):
        score(forest, np.zeros((2, len(N_CATEGORIES)), np.int8))


@CPU_ONLY
def test_users_can_force_and_see_the_instruction_set(isa):
    assert quick(**BARE).fit(*rare(500)).engine_ == f"fused ({isa})"


@CPU_ONLY
def test_an_unknown_instruction_set_is_refused(monkeypatch):
    monkeypatch.setenv("RARECLASS_ISA", "mmx")
    with pytest.raises(ValueError, match=r"RARECLASS_ISA.*baseline"):
        quick().fit(*rare(500))
