import bsk
import pytest
import reference
import torch
from bsk import Layout, Topology
from reference import ACTIVATIONS, assert_near, assert_same_function, elements, two_four

TOKENS, HIDDEN, WIDTH, EXPERTS = 24, 128, 64, 4


def layer(dtype, activation="swiglu"):
    """x, the router's weights, up and down; and the ids, of which some are dropped."""
    ids = torch.randint(-1, EXPERTS - 1, (TOKENS, 2))  # the last expert gets no token
    rows = 2 * WIDTH if activation.endswith("glu") else WIDTH
    up = torch.randn(EXPERTS, rows, HIDDEN, dtype=dtype) / 8
    down = torch.randn(EXPERTS, HIDDEN, WIDTH, dtype=dtype) / 8
    return (torch.randn(TOKENS, HIDDEN, dtype=dtype), torch.rand(TOKENS, 2), up, down), ids


@pytest.mark.parametrize("activation", ["swiglu", "geglu", "gelu", "none"])
def test_dense_experts(dtype, activation):
    inputs, ids = layer(dtype, activation)
    assert_same_function(
        lambda x, *rest: bsk.experts(x, ids, *rest, activation=activation),
        lambda x, *rest: reference.experts(x, ids, *rest, activation),
        *inputs,
    )


@pytest.mark.parametrize("kind", ["shared", "each", "dynamic"])
def test_sparse_experts(dtype, device, kind):
    inputs, ids = layer(dtype)
    layout = Layout.random(inputs[2].shape[kind == "shared" :], 64, 0.5)
    pattern = layout
    if kind == "dynamic":
        pattern = Topology.from_mask(Layout.dynamic(layout.shape, 64), layout.to_mask().to(device))
    assert_same_function(
        lambda x, w, up, down: bsk.experts(x, ids, w, bsk.pack(up, pattern), down),
        lambda x, w, up, down: reference.experts(x, ids, w, up * elements(layout), down),
        *inputs,
    )


def test_two_four_experts(dtype):
    (x, weights, *dense), ids = layer(dtype)
    assert_same_function(
        lambda x, w: bsk.experts(x, ids, w, *map(bsk.compress, dense)),
        lambda x, w: reference.experts(x, ids, w, *((m * two_four(m)).double() for m in dense)),
        x,
        weights,
    )


def test_route_and_combine(dtype):
    offsets, rows, sources = bsk.route(torch.tensor([[2, 0], [-1, 2], [0, 9]]), 3)
    assert offsets.tolist() == [0, 2, 2, 4] and sources.tolist() == [0, 2, 0, 1, -1, -1]
    assert rows.tolist() == [[2, 0], [-1, 3], [1, -1]]
    assert_same_function(
        lambda x, w: bsk.combine(x, rows, w),
        lambda x, w: (x[rows] * (w * (rows >= 0))[..., None]).sum(1),
        torch.randn(6, 16, dtype=dtype),
        torch.rand(3, 2),
    )


@pytest.mark.parametrize("activation", ["none", "silu", "geglu"])
def test_grouped_linear(dtype, activation):
    offsets = torch.tensor([2, 9, 9, 20], dtype=torch.int32)
    sources = torch.randint(10, (24,), dtype=torch.int32)
    row = torch.arange(24)
    members = ((offsets[:-1, None] <= row) & (row < offsets[1:, None]))[..., None]

    def expected(x, w, bias):
        return (ACTIVATIONS[activation](x[sources] @ w.mT + bias[:, None]) * members).sum(0)

    options = {"sources": sources, "activation": activation}
    assert_same_function(
        lambda x, w, bias: bsk.grouped_linear(x, w, offsets, bias=bias, **options),
        expected,
        torch.randn(10, 64, dtype=dtype),
        torch.randn(3, 128, 64, dtype=dtype) / 8,
        torch.randn(3, 128, dtype=dtype),
    )


def test_a_gate_without_groups(dtype):
    layout = Layout.random((128, 128), 64, 0.5)
    assert_same_function(
        lambda x, w: bsk.grouped_linear(x, bsk.pack(w, layout), activation="swiglu"),
        lambda x, w: ACTIVATIONS["swiglu"](x @ (w * elements(layout)).mT),
        torch.randn(10, 128, dtype=dtype),
        torch.randn(128, 128, dtype=dtype) / 8,
    )


def test_fp8_with_block_scales(device):
    x, w = torch.randn(20, 256), torch.randn(2, 128, 256)
    (x8, x_scale), (w8, w_scale) = bsk.quantise(x, 1), bsk.quantise(w, 128)
    wide_x = x8.double() * x_scale.repeat_interleave(128, -1)
    wide_w = w8.double() * w_scale.repeat_interleave(128, -1).repeat_interleave(128, -2)
    torch.testing.assert_close(wide_x, x.double(), rtol=2**-4, atol=2**-10 * x_scale.max().item())
    offsets = torch.tensor([0, 7, 20], dtype=torch.int32)
    scales = {"x_scale": x_scale, "weight_scale": w_scale}
    y = bsk.grouped_linear(x8, w8, offsets, **scales, dtype=torch.bfloat16)
    assert_near(y, torch.cat([wide_x[:7] @ wide_w[0].mT, wide_x[7:] @ wide_w[1].mT]))
