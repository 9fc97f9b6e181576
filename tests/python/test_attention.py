import itertools

import bsk
import pytest
import reference
import torch
from bsk import Layout, Topology
from reference import assert_near, assert_same_function, elements

BATCH, HEADS, KEY_HEADS, TOKENS, SIZE = 2, 4, 2, 150, 32
SCORES = (TOKENS, TOKENS)


def qkv(dtype, batch=BATCH, queries=TOKENS, keys=TOKENS):
    shapes = (queries, HEADS), (keys, KEY_HEADS), (keys, KEY_HEADS)
    return [torch.randn(batch, *shape, SIZE, dtype=dtype).transpose(1, 2) for shape in shapes]


def int32(*values):
    return torch.tensor(values, dtype=torch.int32)


def assert_attends(dtype, pattern, visible, **options):
    assert_same_function(
        lambda *x: bsk.attention(*x, pattern, **options),
        lambda *x: reference.attention(*x, visible, scale=options.get("scale"))[0],
        *qkv(dtype),
    )


@pytest.mark.parametrize("block", [16, 64, 128, (32, 64)])
def test_a_causal_window(dtype, block):
    layout = Layout.window(SCORES, block, 50, causal=True)
    visible = torch.ones(SCORES, dtype=torch.bool).tril().triu(-49)
    assert_attends(dtype, layout, visible, causal=True, window=50, scale=0.25)


def test_a_pattern_for_each_head(dtype):
    layout = Layout.random((1, HEADS, *SCORES), 32, 0.4)
    assert_attends(dtype, layout, elements(layout))


def test_blocks_chosen_by_scores(dtype):
    scores = torch.randn(BATCH, HEADS, 5, 5)
    dynamic = Layout.dynamic((BATCH, HEADS, *SCORES), 32, row_blocks=2)
    chosen = Layout.from_mask(scores >= scores.topk(2).values[..., 1:], 32, dynamic.shape)
    assert_attends(dtype, Topology.from_scores(dynamic, scores), elements(chosen))


def test_lengths(dtype):
    queries, keys, of_blocks = int32(150, 70), int32(31, 140), int32(64, 10, 5)
    token = torch.arange(TOKENS)
    visible = (token[:, None] < queries.view(2, 1, 1, 1)) & (token < keys.view(2, 1, 1, 1))
    visible &= token % 64 < of_blocks[token // 64]
    options = {"query_lengths": queries, "key_lengths": keys, "key_block_lengths": of_blocks}
    assert_attends(dtype, Layout.full(SCORES, 64), visible, **options)


@pytest.mark.parametrize("is_sparse", [False, True])
def test_a_mask_and_a_bias(dtype, is_sparse):
    own = Layout.random(SCORES, 16, 0.5)
    given, kept = (lambda x: bsk.pack(x, own), elements(own)) if is_sparse else (lambda x: x, True)
    hidden, layout = torch.rand(SCORES) < 0.3, Layout.full(SCORES, 64)
    assert_same_function(
        lambda *x: bsk.attention(*x[:3], layout, hidden=given(hidden), bias=given(x[3])),
        lambda *x: reference.attention(*x[:3], ~(hidden & kept), x[3] * kept)[0],
        *qkv(dtype),
        torch.randn(1, HEADS, TOKENS, TOKENS + 2)[..., :TOKENS],
    )


def test_the_log_sum_exp_has_a_gradient(dtype):
    layout = Layout.random(SCORES, 32, 0.6)
    q, k, v = qkv(dtype)
    assert_same_function(
        lambda q, k: bsk.attention(q, k, v, layout, return_lse=True)[1],
        lambda q, k: reference.attention(q, k, v.double(), elements(layout))[1],
        q,
        k,
    )


def test_a_soft_cap_and_sinks(dtype):
    layout = Layout.random(SCORES, 32, 0.6)
    assert_same_function(
        lambda *x: bsk.attention(*x[:3], layout, soft_cap=1.5, sinks=x[3]),
        lambda *x: reference.attention(*x[:3], elements(layout), soft_cap=1.5, sinks=x[3])[0],
        *qkv(dtype),
        torch.randn(HEADS) + 3,
    )


def test_a_relative_bias(dtype):
    layout, token = Layout.random(SCORES, 32, 0.6), torch.arange(TOKENS)
    entries = (20 + token - token[:, None]).clamp(0, 32)
    assert_same_function(
        lambda *x: bsk.attention(*x[:3], layout, relative_bias=x[3], relative_origin=20),
        lambda *x: reference.attention(*x[:3], elements(layout), x[3][:, :, 0, entries])[0],
        *qkv(dtype),
        torch.randn(1, HEADS, 1, 33),
    )


def test_tf32_is_for_f32(device):
    layout = Layout.random(SCORES, 32, 0.6)
    assert_same_function(
        lambda *x: bsk.attention(*x, layout, precision="tf32"),
        lambda *x: reference.attention(*x, elements(layout))[0],
        *qkv(torch.float32),
        dtype=torch.float16,  # which has as many fraction bits
    )
    with pytest.raises(bsk.Error, match="needs f32 inputs"):
        bsk.attention(*qkv(torch.bfloat16), layout, precision="tf32")


def test_packed_sequences(dtype):
    starts = [0, 40, 40, 130]  # the last twenty tokens belong to none
    visible = torch.zeros(SCORES, dtype=torch.bool)
    for start, end in itertools.pairwise(starts):
        visible[start:end, start:end] = True
    options = {"causal": True, "query_offsets": int32(*starts), "key_offsets": int32(*starts)}
    assert_same_function(
        lambda *x: bsk.attention(*x, Layout.causal((128, 128), 64), **options),
        lambda *x: reference.attention(*x, visible.tril())[0],
        *qkv(dtype, batch=1),
    )


@pytest.mark.parametrize("is_fp8", [False, True])
def test_decoding_over_pages(dtype, is_fp8):
    q, *pools = qkv(dtype, batch=12, queries=2, keys=16)
    q, table, lengths = q[:2], torch.randperm(12).int().view(2, 6), int32(90, 17)
    options = {"page_table": table, "key_lengths": lengths, "causal": True, "bottom_right": True}
    factors = torch.tensor([0.5, 2.0]) if is_fp8 else torch.ones(2)
    if is_fp8:
        pools = [pool.to(torch.float8_e4m3fn) for pool in pools]
        options |= {"key_scales": factors, "value_scales": factors}
    k, v = (x.double()[table].transpose(1, 2).flatten(2, 3) * factors.view(2, 1, 1) for x in pools)
    visible = torch.arange(96) <= (lengths.view(2, 1, 1, 1) + torch.tensor([[-2], [-1]]))
    out = bsk.attention(q, *pools, Layout.full((2, 96), 64), **options)
    assert_near(out, reference.attention(q.double(), k, v, visible)[0])


def test_merging(dtype):
    q, k, v = qkv(dtype)
    half = Layout.full((TOKENS, TOKENS // 2), 64)
    halves = zip(k.chunk(2, 2), v.chunk(2, 2), strict=True)
    first, second = (bsk.attention(q, *part, half, return_lse=True) for part in halves)
    expected = reference.attention(q.double(), k.double(), v.double(), torch.tensor(True))
    for actual, wanted in zip(bsk.merge_attention(*first, *second), expected, strict=True):
        assert_near(actual, wanted, dtype)


def test_deterministic_gradients_repeat(gpu):
    inputs = [x.requires_grad_() for x in qkv(torch.bfloat16, queries=2048, keys=2048)]
    out = bsk.attention(*inputs, Layout.full((2048, 2048), 128))
    cotangent = torch.randn_like(out)
    torch.use_deterministic_algorithms(True)
    try:
        runs = [torch.autograd.grad(out, inputs[0], cotangent, True)[0] for _ in range(4)]
    finally:
        torch.use_deterministic_algorithms(False)
    assert all(run.equal(runs[0]) for run in runs)
