import copy
import gc
import pickle

import bsk
import pytest
import torch
from bsk import Layout, Topology
from reference import assert_near, elements


def test_a_mask_and_bsr_come_back(device):
    mask = torch.rand(2, 3, 4, 5) < 0.5
    layout = Layout.from_mask(mask, 16, (2, 3, 60, 70))
    assert layout.blocks == mask.sum() and layout.to_mask().equal(mask.cpu())
    assert Layout.from_bsr(*layout.to_bsr(), 16, layout.shape) is layout


def test_equal_layouts_are_one_object():
    layout, dynamic = Layout.random((64, 96), 16, 0.5), Layout.dynamic((64, 96), 16, row_blocks=2)
    for one in layout, dynamic:
        assert copy.deepcopy(one) is one and pickle.loads(pickle.dumps(one)) is one
    assert Layout.random((64, 96), 16, 0.5, seed=1) is not layout
    assert Layout.dynamic((64, 96), 16, row_blocks=3) is not dynamic


def test_patterns_store_the_blocks_of_their_elements():
    shape, (q, k) = (96, 96), (torch.arange(96)[:, None], torch.arange(96))
    patterns = {
        Layout.causal(shape, 16): k <= q,
        Layout.window(shape, 16, 20): (q - k).abs() < 20,
        Layout.window(shape, 16, 20, causal=True): (k <= q) & (q - k < 20),
        Layout.global_tokens(shape, 16, [40]): (q == 40) | (k == 40),
        Layout.documents(shape, 16, [32, 64]): (q < 32) == (k < 32),
    }
    for layout, seen in patterns.items():
        assert layout.to_mask().equal(seen.view(6, 16, 6, 16).any(3).any(1))


def test_algebra():
    a, b = (Layout.random((96, 96), 16, 0.3, seed) for seed in (1, 2))
    first, second = a.to_mask(), b.to_mask()
    assert (a | b).to_mask().equal(first | second) and (a & b).to_mask().equal(first & second)
    assert (a @ b).to_mask().equal(first.float() @ second.float() > 0)
    assert a.transpose().to_mask().equal(first.mT)


def test_values_keep_their_largest_blocks(device):
    x = torch.randn(64, 128)
    norms = x.view(4, 16, 8, 16).norm(dim=(1, 3))
    assert_near(bsk.block_norms(x, 16), norms)
    largest = norms >= norms.topk(2).values[:, 1:]
    assert Layout.from_values(x, 16, 0.25).to_mask().equal(largest.cpu())
    layout = Layout.random((64, 128), 16, 0.5)
    assert Layout.from_values(x * elements(layout), 16) is layout


@pytest.mark.parametrize("blocks, kept", [(2, 1), (5, 1), (6, 2), (10, 3)])
def test_a_density_rounds_alike_for_values_and_random_columns(device, blocks, kept):
    x = torch.randn(16, 16 * blocks)
    assert Layout.from_values(x, 16, 0.25).blocks == Layout.random(x.shape, 16, 0.25).blocks == kept


def test_block_means(device):
    x = torch.randn(2, 3, 40, 8)
    means = torch.stack([part.mean(2) for part in x.split(16, 2)], 2)
    assert_near(bsk.block_means(x, 16), means)


def stored(topology):
    ones = torch.ones(topology.layout.shape)
    return bsk.unpack(bsk.pack(ones, topology))[..., ::16, ::16].bool()


def test_topologies_hold_their_source(device):
    layout, scores = Layout.dynamic((2, 64, 96), 16), torch.randn(2, 4, 6)
    best = scores.topk(2)
    mask = scores >= best.values[..., 1:]
    assert stored(Topology.from_mask(layout, mask)).equal(mask)
    assert stored(Topology.from_columns(layout, best.indices)).equal(mask)
    assert stored(Topology.from_scores(layout, scores, 2)).equal(mask)
    first = scores == best.values[..., :1]
    counts = torch.ones(2, 4, dtype=torch.int64)
    assert stored(Topology.from_columns(layout, best.indices, counts)).equal(first)
    assert stored(Topology.from_scores(layout, scores, share=0.01)).equal(first)
    overall = scores == scores.amax((1, 2), keepdim=True)
    assert stored(Topology.from_scores(layout, scores, 1, per_pattern=True)).equal(overall)
    diagonal = Layout.window((64, 96), 16, 1)
    always = stored(Topology.from_mask(layout, mask, always=diagonal))
    assert always.equal(mask | torch.eye(4, 6, dtype=torch.bool))


def test_a_backward_pass_outlives_its_layout(device):
    x = torch.randn(32, 48, requires_grad=True)
    total = bsk.pack(x, Layout.random((32, 48), 16, 0.4, seed=77)).values.sum()
    bsk.clear_plans()
    gc.collect()
    total.backward()
    assert x.grad.bool().equal(elements(Layout.random((32, 48), 16, 0.4, seed=77)))


@pytest.mark.parametrize("batch", [(), (2,), (2, 3)])
def test_bsr_converts_without_a_copy(device, batch):
    layout = Layout.random((*batch, 64, 96), 16, 0.5)
    x = torch.randn(layout.shape) * elements(layout)
    bsr = x.to_sparse_bsr(16)
    sparse = bsk.from_bsr(bsr)
    assert sparse.pattern is layout and bsk.unpack(sparse).equal(x)
    assert sparse.values.data_ptr() == bsr.values().data_ptr()
    if not batch:
        back = bsk.to_bsr(sparse)
        assert back.to_dense().equal(x) and back.values().data_ptr() == bsr.values().data_ptr()
