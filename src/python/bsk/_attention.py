"""Fused attention over the blocks of a pattern."""

from __future__ import annotations

from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

from ._array import DENSE, Array, require_topology
from ._launch import Call
from ._layout import Layout
from ._library import Error, choice, lib
from ._operator import Gradients, operator
from ._sparse import Pattern, Sparse, parts, pattern_parts
from ._topology import as_row


def _interleaved(shape: tuple[int, ...], dtype: torch.dtype, is_zeroed: bool) -> Array:
    """A result that lies token by token, so that a model joins its heads without a copy."""
    _, heads, tokens, size = (torch.sym_max(extent, 1) for extent in shape)
    strides = (tokens * heads * size, size, heads * size, 1)
    return Array(shape, dtype, strides, is_zeroed=is_zeroed)


def _like_scores(name: str, array: Array | None, storage: str = DENSE) -> Array | None:
    array = array and array.read_as(name, storage)
    if array and len(array.extents) == 3:
        raise Error(f"{name} is {array.extents}; it must have two dimensions or four")
    return array


def _sequences(call: Any) -> int:
    """The batch that lengths count, which packed tensors do not show."""
    offsets = call.query_offsets or call.key_offsets
    if offsets and (len(offsets.shape) != 1 or offsets.shape[0] == 0):
        raise Error(f"offsets have the shape {offsets.shape}; they must have (sequences + 1,)")
    sequences: int = offsets.shape[0] - 1 if offsets else call.q.shape[0]
    return sequences


def _params(call: Any) -> dict[str, Any]:
    """What both passes are planned with."""
    for name in "qkv":
        if len(shape := getattr(call, name).shape) != 4:
            raise Error(f"{name} has the shape {shape}; it must be (batch, heads, tokens, size)")
    layout, sequences = Layout.named(call.layout), _sequences(call)
    if len(layout.shape) == 3:
        raise Error(f"the layout is {layout.shape}; it must have two dimensions or four")
    require_topology("the scores", call.layout, call.topology)
    vectors = {
        "query_lengths": (torch.int32, sequences),
        "key_lengths": (torch.int32, sequences),
        "query_offsets": (torch.int32, sequences + 1),
        "key_offsets": (torch.int32, sequences + 1),
        "key_scales": (torch.float32, call.k.shape[1]),
        "value_scales": (torch.float32, call.k.shape[1]),
        "sinks": (torch.float32, call.q.shape[1]),
    }
    for name, (dtype, length) in vectors.items():
        if vector := getattr(call, name, None):
            vector.require(name, dtype, (length,))
    packing = lib.BSK_PACKED_QUERIES * bool(call.query_offsets)
    packing |= lib.BSK_PACKED_KEYS * bool(call.key_offsets)
    lengths = lib.BSK_LENGTHS_QUERIES * bool(call.query_lengths)
    lengths |= lib.BSK_LENGTHS_KEYS * bool(call.key_lengths)
    return {
        "layout": layout.handle,
        "q": call.q,
        "k": call.k,
        "v": call.v,
        "mask": _like_scores("hidden", call.mask, call.mask_storage),
        "bias": _like_scores("bias", call.bias, call.bias_storage),
        "relative_bias": _like_scores("relative_bias", call.relative_bias),
        "relative_origin": call.relative_origin,
        "soft_cap": call.soft_cap,
        "precision": choice("precision", call.precision, ("full", "tf32")),
        "window": call.window,
        "causality": call.causal,
        "diagonal": call.bottom_right,
        "lengths": lengths,
        "key_block_lengths": call.key_block_lengths and as_row(call.key_block_lengths),
        "packing": packing,
        "sequences": sequences if packing else 0,
    }


@operator("out lse", casts="q k v bias relative_bias")
def _attention(
    q: Array,
    k: Array,
    v: Array,
    layout: str,
    topology: Array | None,
    mask: Array | None,
    mask_storage: str,
    bias: Array | None,
    bias_storage: str,
    relative_bias: Array | None,
    relative_origin: int,
    sinks: Array | None,
    query_lengths: Array | None,
    key_lengths: Array | None,
    key_block_lengths: Array | None,
    query_offsets: Array | None,
    key_offsets: Array | None,
    scale: float | None,
    soft_cap: float,
    causal: bool,
    window: int,
    bottom_right: bool,
    precision: str,
    page_table: Array | None,
    key_scales: Array | None,
    value_scales: Array | None,
) -> Call:
    params = _params(SimpleNamespace(**locals()))
    # The library leaves tokens outside every sequence alone.
    out = _interleaved((*q.shape[:3], v.shape[3]), q.dtype, is_zeroed=bool(query_offsets))
    lse = Array(q.shape[:3], torch.float32, is_zeroed=bool(query_offsets))
    params |= {"out": out, "page_table": page_table and page_table.read_as("page_table")}
    return Call("attention", params, {"out": out, "lse": lse}, {"scale": scale})


@operator("d_q d_k d_v d_bias? d_relative_bias? d_sinks?")
def _attention_backward(
    q: Array,
    k: Array,
    v: Array,
    layout: str,
    topology: Array | None,
    mask: Array | None,
    mask_storage: str,
    bias: Array | None,
    bias_storage: str,
    relative_bias: Array | None,
    relative_origin: int,
    sinks: Array | None,
    query_lengths: Array | None,
    key_lengths: Array | None,
    key_block_lengths: Array | None,
    query_offsets: Array | None,
    key_offsets: Array | None,
    scale: float | None,
    soft_cap: float,
    causal: bool,
    window: int,
    bottom_right: bool,
    precision: str,
    out: Array,
    lse: Array,
    d_out: Array,
    d_lse: Array | None,
    deterministic: bool,
    of_bias: bool,
    of_relative_bias: bool,
    of_sinks: bool,
) -> Call:
    params = _params(SimpleNamespace(**locals()))
    for name, sums in ("lse", lse), ("d_lse", d_lse):
        if sums:
            sums.require(name, torch.float32, q.shape[:3])
    results: dict[str, Array | None] = {
        "d_q": _interleaved(q.shape, q.dtype, is_zeroed=bool(query_offsets)),
        "d_k": _interleaved(k.shape, k.dtype, is_zeroed=bool(key_offsets)),
        "d_v": _interleaved(v.shape, v.dtype, is_zeroed=bool(key_offsets)),
    }
    params |= results | {"out": out.read_as("out"), "d_out": d_out.read_as("d_out")}
    params["determinism"] = deterministic
    for name, is_wanted in ("bias", of_bias), ("relative_bias", of_relative_bias):
        results[f"d_{name}"] = None
        if is_wanted and params[name]:  # a gradient has its operand's strides, so neither has gaps
            params[name] = results[f"d_{name}"] = params[name].like()
    results["d_sinks"] = sinks.like() if of_sinks and sinks else None
    return Call("attention_backward", params, results, {"scale": scale})


@_attention.backward
def _attention_gradients(call: Any, d_out: Tensor, d_lse: Tensor | None) -> Gradients:
    if call.page_table is not None:
        raise Error("k is paged; only the forward pass takes that")
    names = "q", "k", "v", "bias", "relative_bias", "sinks"
    shared = [getattr(call, name) for name in _attention.arguments[:-3]]
    deterministic = torch.are_deterministic_algorithms_enabled()
    wanted = [name in call.needs for name in names[3:]]
    rest = call.out, call.lse, d_out, d_lse, deterministic, *wanted
    return dict(zip(names, _attention_backward(*shared, *rest), strict=True))


def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    pattern: Pattern,
    *,
    scale: float | None = None,
    causal: bool = False,
    window: int = 0,
    bottom_right: bool = False,
    hidden: Tensor | Sparse | None = None,
    bias: Tensor | Sparse | None = None,
    relative_bias: Tensor | None = None,
    relative_origin: int = 0,
    soft_cap: float = 0.0,
    sinks: Tensor | None = None,
    query_lengths: Tensor | None = None,
    key_lengths: Tensor | None = None,
    key_block_lengths: Tensor | None = None,
    query_offsets: Tensor | None = None,
    key_offsets: Tensor | None = None,
    page_table: Tensor | None = None,
    key_scales: Tensor | None = None,
    value_scales: Tensor | None = None,
    precision: str = "full",
    return_lse: bool = False,
) -> Any:
    """softmax(scale * q @ k.mT + bias) @ v over the pattern's blocks; with `return_lse`, a pair.

    q, k and v are (batch, heads, tokens, size), and k and v may have fewer heads. The pattern picks
    blocks, and `causal`, `window` and `hidden` (True hides) cut inside them. Lengths, offsets and
    the page table are int32. With offsets a tensor's batch is 1, and with a page table k and v are
    (pages, heads, tokens of a page, size). include/bsk/attention.h has the exact rules.
    """
    if pattern is None:
        raise Error("pattern is None; Layout.full stores every block")
    out, lse = _attention(
        q,
        k,
        v,
        *pattern_parts(pattern),
        *parts(hidden)[:2],
        *parts(bias)[:2],
        relative_bias,
        relative_origin,
        None if sinks is None else sinks.float(),
        query_lengths,
        key_lengths,
        key_block_lengths,
        query_offsets,
        key_offsets,
        scale,
        soft_cap,
        causal,
        window,
        bottom_right,
        precision,
        page_table,
        key_scales,
        value_scales,
    )
    return (out, lse) if return_lse else out


def _column(lse: Array, rows: Array, name: str) -> Array:
    lse.require(name, torch.float32, rows.shape[:-1])
    return replace(lse.like(), shape=(*lse.shape, 1))


@operator("out lse")
def _merge_attention(a: Array, a_lse: Array, b: Array, b_lse: Array) -> Call:
    params = {"a": a.read_as("a"), "b": b.read_as("b"), "out": a.like()}
    params |= {"a_lse": _column(a_lse, a, "a_lse"), "b_lse": _column(b_lse, b, "b_lse")}
    return Call("attention_merge", params, {"out": a.like(), "lse": a_lse.like()})


def merge_attention(a: Tensor, a_lse: Tensor, b: Tensor, b_lse: Tensor) -> tuple[Tensor, Tensor]:
    """Joins the attention of the same queries over two sets of keys. It has no gradient."""
    out, lse = _merge_attention(a, a_lse, b, b_lse)
    return out, lse
