"""How the operators fit into PyTorch: opcheck, torch.compile, autocast, streams and graphs."""

import bsk
import pytest
import torch
from bsk import Layout, SparseLinear, Topology
from bsk._launch import MOST_LAUNCHES
from reference import assert_near
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode


class Recorder(TorchDispatchMode):
    """Keeps the first call of each of our operators."""

    def __init__(self):
        super().__init__()
        self.calls = {}

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        if op.namespace == "bsk":
            self.calls.setdefault(op.name().removeprefix("bsk::"), args)
        return op(*args, **(kwargs or {}))


def every_operator():
    def leaf(*shape):
        return torch.randn(shape, requires_grad=True)

    layout, ids = Layout.random((32, 48), 16, 0.7), torch.randint(2, (8, 2))
    x = bsk.pack(leaf(32, 48), layout)
    topology = Topology.from_scores(Layout.dynamic((32, 48), 16, row_blocks=2), torch.randn(2, 3))
    q, k, index = leaf(2, 2, 32, 8), leaf(2, 1, 48, 8), torch.rand(32, 48).argsort(-1)
    out, lse = bsk.attention(q, k, leaf(2, 1, 48, 8), topology, bias=x, return_lse=True)
    offsets, rows, sources = bsk.route(ids, 2)
    choices = torch.randint(2, (32, 2))  # enough to leave no gaps in what the layer keeps
    results = [
        out,
        bsk.matmul(x, leaf(48, 8), bias=leaf(8), activation="gelu"),
        bsk.row_sum(bsk.softmax(x)),
        bsk.gather(x, 1, index),
        bsk.scatter(x, 1, index, (32, 48)),
        bsk.grouped_linear(leaf(8, 16), leaf(2, 32, 16), offsets, sources=sources),
        bsk.combine(leaf(16, 8), rows, leaf(8, 2)),
        bsk.experts(leaf(32, 16), choices, leaf(32, 2), leaf(2, 32, 16), leaf(2, 16, 16)),
    ]
    sum(result.square().sum() for result in results).backward()
    bsk.merge_attention(out, lse, out, lse)
    bsk.decompress(bsk.compress(bsk.prune_two_four(torch.randn(64, 64))))
    bsk.block_means(q, 16), bsk.block_norms(x, 16), bsk.quantise(torch.randn(4, 128), 1)


# The arguments that each operator is differentiated by.
OPERATORS = {
    "attention": "q k v bias",
    "attention_backward": "",
    "block_means": "",
    "block_norms": "",
    "combine": "in_ weights",
    "combine_backward": "",
    "compress": "",
    "decompress": "",
    "experts": "x weights up down",
    "experts_backward": "",
    "fill_rows": "",
    "gather": "in_",
    "grouped_matmul": "a b",
    "grouped_outer": "",
    "matmul": "a b bias",
    "merge_attention": "",
    "move": "in_",
    "prune": "",
    "quantise": "",
    "reduce": "in_",
    "route": "",
    "scatter": "in_",
    "softmax": "x",
    "softmax_backward": "",
    "topology": "",
}


@pytest.mark.parametrize("name", OPERATORS)
def test_opcheck(device, name):
    layouts = Layout.random((32, 48), 16, 0.7), Layout.dynamic((32, 48), 16, row_blocks=2)
    with Recorder() as recorder:
        every_operator()
    assert recorder.calls.keys() == OPERATORS.keys() == set(torch.ops.bsk)
    op = getattr(torch.ops.bsk, name).default
    args = [
        x.detach().requires_grad_(formal.name in OPERATORS[name].split())
        if isinstance(x, torch.Tensor)
        else x
        for formal, x in zip(op._schema.arguments, recorder.calls[name], strict=True)
    ]
    assert set(torch.library.opcheck(op, tuple(args)).values()) == {"SUCCESS"}
    del layouts  # the recorded calls have only their names


class Block(nn.Module):
    """Top-k attention, experts, both kinds of sparse layer, and the rest."""

    def __init__(self, dtype=torch.float32):
        super().__init__()
        self.qkv = SparseLinear.from_dense(nn.Linear(64, 192, dtype=dtype), block=16, density=0.5)
        self.out = SparseLinear.from_dense(nn.Linear(64, 64, dtype=dtype), two_four=True)
        self.up = nn.Parameter(torch.randn(2, 128, 64, dtype=dtype) / 8)
        self.down = nn.Parameter(torch.randn(2, 64, 64, dtype=dtype) / 8)
        self.dynamic = Layout.dynamic((1, 2, 64, 64), 16, row_blocks=2)
        self.layout = Layout.random((64, 64), 16, 0.5, seed=9)

    def forward(self, x, ids):
        q, k, v = self.qkv(x).view(1, 64, 3, 2, 32).permute(2, 0, 3, 1, 4)
        scores = bsk.matmul(bsk.block_means(q, 16), bsk.block_means(k, 16).mT)
        heads = bsk.attention(q, k, v, Topology.from_scores(self.dynamic, scores))
        x = bsk.experts(heads.transpose(1, 2).reshape(64, 64), ids, None, self.up, self.down)
        weights = bsk.softmax(bsk.matmul(x, x.mT, self.layout))
        return self.out(bsk.matmul(bsk.transpose(weights), x) / weights.shape[0])


def step(module, x, ids):
    y = module(x, ids)
    return y.detach(), *torch.autograd.grad(y.float().square().sum(), list(module.parameters()))


def test_compile_takes_a_whole_block(device):
    module, inputs = Block(), (torch.randn(64, 64), torch.randint(2, (64, 2)))
    compiled = torch.compile(module, fullgraph=True)
    for actual, expected in zip(step(compiled, *inputs), step(module, *inputs), strict=True):
        assert_near(actual, expected)


def test_compiled_experts_train_on_any_number_of_tokens(device):
    up, down = (torch.randn(shape, requires_grad=True) for shape in ((3, 32, 16), (3, 16, 16)))
    compiled = torch.compile(bsk.experts, fullgraph=True, dynamic=True, backend="aot_eager")
    for stance, tokens in ("default", 5), ("fail_on_recompile", 9), ("fail_on_recompile", 70):
        inputs = torch.randn(tokens, 16), torch.randint(3, (tokens, 2)), None, up, down
        with torch.compiler.set_stance(stance):
            actual = torch.autograd.grad(compiled(*inputs).sum(), up)[0]
        assert actual.equal(torch.autograd.grad(bsk.experts(*inputs).sum(), up)[0])


def test_one_compiled_graph_serves_any_number_of_tokens(device):
    layer = SparseLinear.from_dense(nn.Linear(64, 32), block=16, density=0.5)
    compiled = torch.compile(layer, fullgraph=True, dynamic=True, backend="aot_eager")
    compiled(torch.randn(2, 5, 64))
    with torch.compiler.set_stance("fail_on_recompile"):
        for x in torch.randn(2, 9, 64), torch.randn(3, 70, 64):
            assert compiled(x).equal(layer(x))


def test_a_compiled_layer_follows_a_loaded_pattern(device):
    layer, other = (
        SparseLinear.from_dense(nn.Linear(64, 64), block=16, density=0.5) for _ in range(2)
    )
    compiled, x = torch.compile(layer, fullgraph=True, backend="aot_eager"), torch.randn(4, 64)
    assert not compiled(x).equal(other(x))
    layer.load_state_dict(other.state_dict())
    assert compiled(x).equal(other(x))


@pytest.mark.parametrize("is_compiled", [False, True])
def test_autocast(device, is_compiled):
    layer, x = SparseLinear.from_dense(nn.Linear(64, 64), block=16), torch.randn(1, 2, 32, 64)
    layout = Layout.full((32, 32), 16)

    def attend(x, weight):
        return bsk.attention(bsk.linear(x, bsk.Sparse(weight, layer.layout)), x, x, layout)

    expected = attend(x.bfloat16(), layer.weight.bfloat16())
    function = torch.compile(attend, fullgraph=True, backend="aot_eager") if is_compiled else attend
    with torch.autocast(device, torch.bfloat16):
        actual = function(x, layer.weight)
    assert actual.dtype == torch.bfloat16 and actual.equal(expected)
    gradients = [torch.autograd.grad(y.sum(), layer.weight)[0] for y in (actual, expected)]
    assert gradients[0].dtype == torch.float32 and gradients[0].equal(gradients[1])


def test_autocast_follows_compressed_weights(device):
    layer = SparseLinear.from_dense(nn.Linear(64, 64, dtype=torch.float16), two_four=True)
    x = torch.randn(4, 64)
    with torch.autocast(device, torch.bfloat16):
        y = layer(x)
    assert y.equal(layer(x.half()))


def test_views_are_not_copied(device):
    q, k, v = torch.randn(1, 32, 3, 2, 16).permute(2, 0, 3, 1, 4)
    layout = Layout.full((32, 32), 16)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        out = bsk.attention(q, k, v, layout)
        bsk.matmul(q, k.mT, layout)
        out.transpose(1, 2).reshape(1, 32, 32)
    names = {event.name for event in profile.events()}
    assert {"bsk::attention", "bsk::matmul"} <= names and "aten::copy_" not in names


def test_nearby_numbers_of_tokens_share_a_plan(device):
    layer = SparseLinear.from_dense(nn.Linear(48, 32, bias=False), block=16)
    bsk.clear_plans()
    before = bsk.plan_count()
    for tokens in range(33, 65):
        layer(torch.randn(tokens, 48, requires_grad=True)).sum().backward()
    assert bsk.plan_count() - before == 3  # y, and the gradients of x and the weight


def test_the_cache_is_bounded():
    bsk.clear_plans()
    before, x = bsk.plan_count(), torch.zeros(1, 1)
    for diagonal in range(MOST_LAUNCHES + 10):
        bsk.softmax(x, causal=True, diagonal=diagonal)
    assert bsk.plan_count() - before == MOST_LAUNCHES
    bsk.clear_plans()
    assert bsk.plan_count() == before


def test_it_runs_on_the_current_stream(gpu):
    x, stream = torch.zeros(16, 16), torch.cuda.Stream()
    bsk.row_sum(x)  # planning may wait for the device
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        torch.cuda._sleep(10**8)
        sums = bsk.row_sum(x.fill_(1))
    torch.cuda.synchronize()
    assert (sums == 16).all()


def test_a_graph_holds_a_training_step_and_its_plans(gpu):
    module = Block(torch.bfloat16)
    x, ids = torch.randn(64, 64, dtype=torch.bfloat16), torch.randint(2, (64, 2))
    bsk.clear_plans()
    before, graph = bsk.plan_count(), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):  # without a warm-up, so it also plans
        captured = step(module, x, ids)
    planned = bsk.plan_count()
    bsk.clear_plans()
    assert bsk.plan_count() == planned > before
    x.normal_(), ids.random_(2)
    graph.replay()
    for actual, expected in zip(captured, step(module, x, ids), strict=True):
        assert actual.equal(expected)


def test_compile_makes_its_own_graphs(gpu):
    module = Block(torch.float16).requires_grad_(False)
    compiled = torch.compile(module, fullgraph=True, mode="reduce-overhead")
    for _ in range(4):
        inputs = torch.randn(64, 64, dtype=torch.float16), torch.randint(2, (64, 2))
        assert compiled(*inputs).equal(module(*inputs))
