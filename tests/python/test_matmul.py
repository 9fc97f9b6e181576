import itertools

import bsk
import pytest
import torch
from bsk import Layout, Topology
from reference import (
    ACTIVATIONS,
    assert_near,
    assert_same_function,
    dense,
    elements,
    two_four,
)

M, K, N = 72, 100, 56  # none is a multiple of the block


def operand(kind, shape, seed):
    """A function from a dense tensor to this kind of operand, and the elements that it keeps."""
    if kind == "dense":
        return lambda x: x, 1
    if kind == "turned":
        return lambda x: x.mT.contiguous().mT, 1
    layout = Layout.random(shape, 16, 0.5, seed)
    if kind == "transposed":
        return lambda x: bsk.pack(x.mT, layout.transpose()).mT, elements(layout)
    return lambda x: bsk.pack(x, pattern_of(kind, layout)), elements(layout)


def pattern_of(kind, layout):
    if kind != "dynamic":
        return layout if kind == "sparse" else None
    mask = layout.to_mask().to(torch.get_default_device())
    return Topology.from_mask(Layout.dynamic(layout.shape, 16), mask)


INPUTS = ["dense", "turned", "sparse", "transposed", "dynamic"]


@pytest.mark.parametrize("kinds", list(itertools.product(INPUTS, INPUTS)), ids="-".join)
@pytest.mark.parametrize("result", ["dense", "sparse", "dynamic"])
def test_every_form(dtype, kinds, result):
    (as_a, in_a), (as_b, in_b) = operand(kinds[0], (M, K), 1), operand(kinds[1], (K, N), 2)
    layout = Layout.random((M, N), 16, 0.5, 3)
    pattern, in_out = pattern_of(result, layout), 1 if result == "dense" else elements(layout)
    assert_same_function(
        lambda a, b: dense(bsk.matmul(as_a(a), as_b(b), pattern, alpha=0.5)),
        lambda a, b: 0.5 * (a * in_a) @ (b * in_b) * in_out,
        torch.randn(M, K, dtype=dtype),
        torch.randn(K, N, dtype=dtype),
    )


@pytest.mark.parametrize(
    "patterns, of_a, of_b",
    [
        ((), (), (2,)),
        ((), (2, 3), ()),
        ((), (2, 1), (1, 3)),
        ((2,), (2,), (2,)),
        ((1, 3), (2, 3), (2, 3)),
        ((1, 3), (1, 3), (2, 3)),
        ((2, 1), (2, 3), (1, 3)),
    ],
)
def test_batches(dtype, patterns, of_a, of_b):
    layout = Layout.random((*patterns, M, K), 16, 0.5)
    assert_same_function(
        lambda a, b: bsk.matmul(bsk.pack(a, layout), b),
        lambda a, b: (a * elements(layout)) @ b,
        torch.randn(*of_a, M, K, dtype=dtype),
        torch.randn(*of_b, K, N, dtype=dtype),
    )


@pytest.mark.parametrize("activation", ["none", "relu", "gelu", "silu"])
@pytest.mark.parametrize("bias_shape", [(), (M, 1), (N,)])
def test_epilogue(dtype, activation, bias_shape):
    layout = Layout.random((K, N), 16, 0.5)
    assert_same_function(
        lambda a, b, c: bsk.matmul(a, bsk.pack(b, layout), bias=c, activation=activation),
        lambda a, b, c: ACTIVATIONS[activation](a @ (b * elements(layout)) + c),
        torch.randn(2, M, K, dtype=dtype),
        torch.randn(K, N, dtype=dtype) / 8,
        torch.randn(bias_shape, dtype=dtype),
    )


def test_a_gradient_in_the_padding_is_ignored(device):
    left, right, out = (Layout.full(shape, 16) for shape in ((20, 20), (20, 20), (20, 20)))
    a, b = torch.randn(20, 20, requires_grad=True), torch.randn(20, 20)
    product = bsk.matmul(bsk.pack(a, left), bsk.pack(b, right), out)
    cotangent = bsk.pack(torch.ones(20, 20), out).values
    product.values.backward(cotangent.masked_fill(cotangent == 0, torch.nan))
    assert_near(a.grad, b.sum(1).expand(20, 20))


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x[:, :K],
        lambda x: x[:, 1 : K + 1],
        lambda x: x[:, ::2],
        lambda x: x[:1, :K].expand(M, K),
    ],
    ids=["gaps", "unaligned", "spaced", "expanded"],
)
def test_views(dtype, view):
    layout = Layout.random((N, K), 16, 0.5)
    assert_same_function(
        lambda x, w: bsk.linear(view(x), bsk.pack(w, layout)),
        lambda x, w: view(x) @ (w * elements(layout)).mT,
        torch.randn(M, 2 * K, dtype=dtype),
        torch.randn(N, K, dtype=dtype),
    )


def test_a_tensor_at_an_odd_address():
    x = torch.frombuffer(bytearray(1 + 4 * 16 * 16), dtype=torch.float32, offset=1).view(16, 16)
    x.copy_(torch.randn(16, 16))
    assert_near(bsk.linear(x, bsk.pack(x.mT, Layout.from_values(x, 16))), x.double() @ x.double())


def test_no_tokens(device):
    weight = bsk.pack(torch.randn(N, K), Layout.full((N, K), 16))
    weight.values.requires_grad_()
    y = bsk.linear(torch.empty(0, K), weight)
    y.sum().backward()
    assert y.shape == (0, N) and not weight.values.grad.any()


@pytest.mark.parametrize("narrow", [torch.int8, torch.float8_e4m3fn])
def test_eight_bits_with_scales(device, narrow):
    layout = Layout.random((128, 128), 64, 0.5)
    x, w = (torch.randint(-4, 5, shape).float() for shape in ((40, 128), (128, 128)))
    x_scale, w_scale = torch.rand(40, 1), torch.rand(128)
    weight = bsk.pack(w.to(narrow), layout).mT
    y = bsk.matmul(x.to(narrow), weight, a_scale=x_scale, b_scale=w_scale, dtype=torch.float32)
    assert_near(y, x.double() @ (w * elements(layout)).mT.double() * x_scale * w_scale)


def test_tf32_cuts_the_inputs(device):
    a = torch.full((16, 16), 1 + 2**-12)
    assert bsk.matmul(a, torch.eye(16)).equal(a)
    assert bsk.matmul(a, torch.eye(16), precision="tf32").equal(torch.ones(16, 16))


@pytest.mark.parametrize("layout", [None, Layout.random((128, 192), 64, 0.7)], ids=str)
def test_two_four(dtype, layout):
    w = torch.randn(128, 192, dtype=dtype)
    given = bsk.pack(w, layout) if layout else w
    pruned = w * two_four(w) * (elements(layout) if layout else 1)
    compressed = bsk.compress(given)
    assert dense(bsk.prune_two_four(given)).equal(pruned)
    assert dense(bsk.decompress(compressed)).equal(pruned)
    x = torch.randn(24, 192, dtype=dtype)
    assert_same_function(lambda x: bsk.linear(x, compressed), lambda x: x @ pruned.double().mT, x)
    assert_same_function(
        lambda x: bsk.matmul(compressed, x.mT), lambda x: pruned.double() @ x.mT, x
    )


def test_a_batch_without_features_gives_the_bias(device):
    bias = torch.randn(N)
    assert bsk.linear(torch.empty(2, 3, 0), torch.empty(N, 0), bias).equal(bias.expand(2, 3, N))
