"""Patterns that are chosen on the device, and the summaries that they are chosen by."""

from __future__ import annotations

from dataclasses import replace

import torch
from torch import Tensor

from ._array import DENSE, Array
from ._launch import Call
from ._layout import Layout
from ._library import Error, choice, ffi, lib
from ._operator import operator

_SOURCES = ("columns", "mask", "top_of_row", "top_of_pattern", "share_of_row")


def as_row(vector: Array) -> Array:
    """A batch of vectors as one of matrices with a single row."""
    if not vector.shape:
        raise Error("a vector is a scalar; it needs a dimension")
    shape = (*vector.shape[:-1], 1, vector.shape[-1])
    strides = vector.strides and (*vector.strides[:-1], 0, vector.strides[-1])
    return replace(vector, shape=shape, strides=strides)


@operator("out")
def _topology(
    in_: Array,
    counts: Array | None,
    layout: str,
    source: str,
    always_layout: str,
    count: int,
    share: float,
    causal: bool,
    bottom_right: bool,
) -> Call:
    dynamic = Layout.named(layout)
    params = {
        "layout": dynamic.handle,
        "source": choice("from", source, _SOURCES),
        "in": in_.read_as("the source"),
        "counts": counts and as_row(counts),
        "always": ffi.NULL if always_layout == DENSE else Layout.named(always_layout).handle,
        "count": count,
        "share": share,
        "causality": causal,
        "diagonal": bottom_right,
    }
    # Zeroed, so that equal patterns have equal bytes.
    out = Array((lib.bsk_topology_bytes(dynamic.handle),), torch.uint8, is_zeroed=True)
    return Call("topology", params, {"out": out})


def _name(layout: Layout | None) -> str:
    return DENSE if layout is None else layout.name


class Topology:
    """The blocks of a dynamic layout for one step. Building one never waits for the device.

    A source's leading dimensions are those of the layout, or 1. The blocks of `always` are added
    to the source's. Runs trust `data`, so build it with the class methods alone.
    """

    def __init__(self, layout: Layout, data: Tensor) -> None:
        self.layout, self.data = layout, data

    @staticmethod
    def from_mask(layout: Layout, mask: Tensor, *, always: Layout | None = None) -> Topology:
        """From a truth value for each block."""
        rest = _name(always), 0, 0.0, False, False
        return Topology(layout, _topology(mask, None, layout.name, "mask", *rest))

    @staticmethod
    def from_columns(
        layout: Layout,
        columns: Tensor,
        counts: Tensor | None = None,
        *,
        always: Layout | None = None,
    ) -> Topology:
        """From a list of block columns for each block row, of which `counts` are read.

        -1 and other indices outside the grid are left out.
        """
        rest = _name(always), 0, 0.0, False, False
        return Topology(layout, _topology(columns, counts, layout.name, "columns", *rest))

    @staticmethod
    def from_scores(
        layout: Layout,
        scores: Tensor,
        count: int = 0,
        *,
        share: float | None = None,
        per_pattern: bool = False,
        causal: bool = False,
        bottom_right: bool = False,
        always: Layout | None = None,
    ) -> Topology:
        """The `count` blocks of each row or pattern with the largest scores; 0 for all that fit.

        With `share`, the fewest of each row that reach that share of its softmax.
        """
        source = "top_of_pattern" if per_pattern else "top_of_row"
        if share is not None:
            if per_pattern:
                raise Error("share is given with per_pattern; a share is that of a row")
            source = "share_of_row"
        rest = _name(always), count, share or 0.0, causal, bottom_right
        return Topology(layout, _topology(scores.detach(), None, layout.name, source, *rest))
