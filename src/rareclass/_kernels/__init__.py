"""The CPU's kernels, which are compiled from cpp/. _compiled.pyi lists them."""

from rareclass._kernels._compiled import *  # noqa: F403
