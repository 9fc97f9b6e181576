import math

import bsk
import pytest
import torch
from bsk import Layout, Topology
from reference import assert_near, assert_same_function, dense, elements

SHAPE = (2, 40, 72)


@pytest.fixture(params=["shared", "each", "dynamic"])
def blocks(request, device):
    """A pattern, and its elements."""
    layout = Layout.random(SHAPE[request.param == "shared" :], 16, 0.6)
    if request.param != "dynamic":
        return layout, elements(layout)
    topology = Topology.from_mask(Layout.dynamic(SHAPE, 16), layout.to_mask().to(device))
    return topology, elements(layout)


def test_packing_is_the_order_of_bsr(device):
    layout = Layout.random((32, 64), 16, 0.5)
    x = torch.randn(32, 64)
    tiles = x.view(2, 16, 4, 16).transpose(1, 2)
    assert bsk.pack(x, layout).values.equal(tiles[layout.to_mask()])


def test_pack_and_unpack(dtype, blocks):
    pattern, stored = blocks
    assert_same_function(
        lambda x: bsk.unpack(bsk.pack(x, pattern, dtype=torch.float32), fill=3),
        lambda x: x.masked_fill(~stored, 3),
        torch.randn(SHAPE, dtype=dtype),
    )


def test_transpose(dtype):
    layout = Layout.random(SHAPE, 16, 0.5)
    x = torch.randn(SHAPE, dtype=dtype)
    result = bsk.transpose(bsk.pack(x, layout))
    assert result.pattern is layout.transpose() and not result.is_transposed
    assert bsk.transpose(bsk.pack(x, layout).mT).pattern is layout
    assert_same_function(
        lambda x: bsk.unpack(bsk.transpose(bsk.pack(x, layout))),
        lambda x: (x * elements(layout)).mT,
        x,
    )


@pytest.mark.parametrize("causal", [False, True])
def test_softmax(dtype, blocks, causal):
    pattern, stored = blocks
    seen = stored.tril(40) if causal else stored
    options = {"scale": 0.5, "causal": causal, "diagonal": 40 * causal}
    assert_same_function(
        lambda x: bsk.unpack(bsk.softmax(bsk.pack(x, pattern), **options)),
        lambda x: (0.5 * x).masked_fill(~seen, -math.inf).softmax(-1),
        torch.randn(SHAPE, dtype=dtype),
    )


@pytest.mark.parametrize("of_columns", [False, True])
def test_reductions(dtype, blocks, of_columns):
    pattern, stored = blocks
    x = torch.randint(-9, 0, SHAPE).to(dtype)  # with ties, and all below the padding

    def turned(x):
        return x.mT if of_columns else x

    assert_same_function(
        lambda x: bsk.row_sum(turned(bsk.pack(x, pattern))),
        lambda x: turned(x * stored).sum(-1, keepdim=True),
        x,
    )
    assert_same_function(
        lambda x: bsk.row_max(turned(bsk.pack(x, pattern))),
        lambda x: turned(x.masked_fill(~stored, -math.inf)).amax(-1, keepdim=True),
        x,
    )


def test_dense_rows(dtype):
    x = torch.randn(SHAPE, dtype=dtype)
    assert_same_function(bsk.softmax, lambda x: x.softmax(-1), x)
    assert_same_function(lambda x: bsk.row_sum(x.mT), lambda x: x.mT.sum(-1, keepdim=True), x)


@pytest.mark.parametrize("dim", [0, 1, -1])
@pytest.mark.parametrize("listed", [None, Layout.random(SHAPE, 16, 0.5, seed=5)], ids=str)
def test_gather(dtype, blocks, dim, listed):
    pattern, stored = blocks
    index = torch.randint(SHAPE[dim], SHAPE)
    given, kept = (bsk.pack(index, listed), elements(listed)) if listed else (index, 1)
    assert_same_function(
        lambda x: dense(bsk.gather(bsk.pack(x, pattern), dim, given)),
        lambda x: (x * stored).gather(dim, index) * kept,
        torch.randn(SHAPE, dtype=dtype),
    )


def test_gather_of_whole_rows(dtype):
    rows = torch.tensor([3, -1, 0, 3], dtype=torch.int32)
    assert_same_function(
        lambda x: bsk.gather(x, 0, rows[:, None].expand(4, 32)),
        lambda x: x[rows] * (rows >= 0)[:, None],
        torch.randn(5, 32, dtype=dtype),
    )


@pytest.mark.parametrize("reduction", ["sum", "max"])
def test_scatter(dtype, blocks, reduction):
    pattern, stored = blocks
    index = torch.randint(SHAPE[-1], (2, 40, 96))
    name = {"sum": "sum", "max": "amax"}[reduction]
    assert_same_function(
        lambda x: bsk.unpack(bsk.scatter(x, -1, index, SHAPE, pattern, reduction=reduction)),
        lambda x: (
            x.new_zeros(SHAPE).scatter_reduce(-1, index, x, name, include_self=False) * stored
        ),
        torch.randint(-3, 0, index.shape).to(dtype),
    )


def test_scatter_of_blocks_overwrites(dtype, blocks):
    pattern, stored = blocks
    x, index = torch.randn(SHAPE, dtype=dtype), torch.rand(SHAPE).argsort(-1)
    result = bsk.scatter(bsk.pack(x, pattern), -1, index, SHAPE, reduction="none")
    assert_near(result, torch.zeros_like(x).scatter(-1, index, x * stored))
