"""Plain eager calls go past the dispatcher. The `device` fixture is a mode, so its tests do not."""

from unittest import mock

import bsk
import pytest
import torch
from bsk import Layout
from bsk._experts import _experts
from bsk._rows import _softmax
from conftest import DEVICES
from reference import assert_near
from torch.autograd import forward_ad
from torch.utils.checkpoint import checkpoint
from torch.utils.flop_counter import FlopCounterMode

pytestmark = pytest.mark.parametrize("place", DEVICES)


def leaf(place, *shape, dtype=torch.bfloat16):
    return torch.randn(shape, dtype=dtype, device=place, requires_grad=True)


def dispatched(operator):
    return mock.patch.object(operator, "op", wraps=operator.op)


def expert_inputs(place, tokens=7):
    shapes = (tokens, 64), (tokens, 3), (4, 128, 64), (4, 64, 64)
    x, weights, up, down = (leaf(place, *shape) for shape in shapes)
    return x, torch.randint(-1, 4, (tokens, 3), device=place), weights, up, down


def with_gradients(function, *inputs):
    y = function(*inputs)
    return y, *torch.autograd.grad(y.sum(), [x for x in inputs if x.requires_grad])


def assert_equal(actual, expected):
    assert all(a.equal(b) for a, b in zip(actual, expected, strict=True))


def test_both_ways_agree(place):
    layout = Layout.causal((64, 64), 16)

    def model(x, ids, weights, up, down):
        h = bsk.experts(x, ids, weights, up, down)
        h = bsk.linear(h, bsk.softmax(bsk.pack(x, layout)), activation="gelu")[None, None]
        return bsk.attention(h, h, h, layout, causal=True)

    inputs = expert_inputs(place, 64)
    torch.use_deterministic_algorithms(True)
    try:
        with dispatched(_experts) as op:
            direct = with_gradients(model, *inputs)
            assert op.call_count == 0
            with torch.device(place):
                assert_equal(direct, with_gradients(model, *inputs))
            assert op.call_count == 1
    finally:
        torch.use_deterministic_algorithms(False)


@pytest.mark.parametrize("tokens", [0, 1, 7, 300])
@pytest.mark.parametrize("is_copied", [False, True])
@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_experts_without_gradients_equal_their_parts(place, tokens, is_copied, mode):
    x, ids, weights, up, down = expert_inputs(place, tokens)
    with mode():
        offsets, rows, sources = bsk.route(ids, 4)
        middle = bsk.grouped_linear(x, up, offsets, sources=sources, activation="swiglu")
        expected = bsk.combine(bsk.grouped_linear(middle, down, offsets), rows, weights)
        if is_copied:
            x, ids, weights = (t.mT.contiguous().mT for t in (x, ids, weights))
        y = bsk.experts(x, ids, weights, up, down)
    assert y.equal(expected) and y.untyped_storage().nbytes() == y.nbytes


@pytest.mark.parametrize("tokens", [0, 7])
@pytest.mark.parametrize("wanted", [(0,), (2,), (3,), (4,), (0, 2, 3, 4)], ids=str)
def test_the_gradients_of_experts_equal_their_parts(place, tokens, wanted):
    def in_parts(x, ids, weights, up, down):
        offsets, rows, sources = bsk.route(ids, 4)
        middle = bsk.grouped_linear(x, up, offsets, sources=sources, activation="swiglu")
        return bsk.combine(bsk.grouped_linear(middle, down, offsets), rows, weights)

    inputs = [
        t.detach().requires_grad_(i in wanted) for i, t in enumerate(expert_inputs(place, tokens))
    ]
    pairs = with_gradients(bsk.experts, *inputs), with_gradients(in_parts, *inputs)
    for actual, expected in zip(*pairs, strict=True):
        assert_near(actual, expected)


def test_experts_survive_a_hook_that_moves_what_is_saved(place):
    def misalign(tensor):
        return torch.cat([tensor.new_zeros(1), tensor.flatten()])[1:].view(tensor.shape)

    inputs = expert_inputs(place)
    with torch.autograd.graph.saved_tensors_hooks(lambda tensor: tensor, misalign):
        moved = with_gradients(bsk.experts, *inputs)
    for actual, expected in zip(moved, with_gradients(bsk.experts, *inputs), strict=True):
        assert_near(actual, expected)


def test_experts_refuse_a_second_derivative(place):
    x, *rest = expert_inputs(place)
    (d_x,) = torch.autograd.grad(bsk.experts(x, *rest).sum(), x, create_graph=True)
    with pytest.raises(bsk.Error, match="experts_backward has no gradient"):
        d_x.sum().backward()


def test_a_checkpoint_may_recompute_the_other_way(place):
    inputs = expert_inputs(place)
    y = checkpoint(bsk.experts, *inputs, use_reentrant=False)
    with FlopCounterMode(display=False):
        gradients = torch.autograd.grad(y.sum(), [x for x in inputs if x.requires_grad])
    assert_equal((y, *gradients), with_gradients(bsk.experts, *inputs))


@pytest.mark.parametrize(
    "observer",
    [
        lambda place: FlopCounterMode(display=False),
        lambda place: torch.device(place),
        lambda place: torch.autocast(place),
        lambda place: torch.autograd.profiler.profile(),
        lambda place: forward_ad.dual_level(),
    ],
    ids=["dispatch mode", "function mode", "autocast", "profiler", "forward mode"],
)
def test_observers_get_the_dispatcher(place, observer):
    x = leaf(place, 4, 4)
    with dispatched(_softmax) as op:
        expected = bsk.softmax(x)
        assert op.call_count == 0
        with observer(place):
            actual = bsk.softmax(x)
        assert op.call_count == 1 and actual.equal(expected)


def test_unusual_arguments_get_the_dispatcher(place):
    class Tagged(torch.Tensor):
        pass

    x, scale = leaf(place, 4, 4, dtype=torch.float32).detach(), torch.tensor(1.0)
    assert type(bsk.softmax(x.as_subclass(Tagged))) is Tagged
    assert bsk.softmax(x.to("meta")).is_meta
    assert bsk.softmax(torch._neg_view(x)).equal(bsk.softmax(-x))
    assert torch.vmap(bsk.softmax)(x[None]).equal(bsk.softmax(x)[None])
    for value in 2.0, 3.0:
        assert bsk.softmax(x, scale=scale.fill_(value)).equal(bsk.softmax(x, scale=value))


def test_inference_mode_records_nothing(place):
    x = leaf(place, 4, 4)
    with torch.inference_mode(), torch.enable_grad():
        assert bsk.softmax(x).grad_fn is None


def test_a_graph_holds_the_plans_of_experts(place):
    if place != "cuda":
        pytest.skip("needs a GPU")
    inputs, graph = [x.detach() for x in expert_inputs(place)], torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = bsk.experts(*inputs)
    bsk.clear_plans()
    inputs[0].normal_()
    graph.replay()
    assert y.equal(bsk.experts(*inputs))
