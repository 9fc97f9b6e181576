"""Two ranks, whose results and gradients must be those of one."""

import datetime
import os

import bsk
import pytest
import torch
import torch.distributed as dist
from reference import assert_near

RANKS = 2


def assert_equals_one_rank(split, whole, inputs, dims):
    """The result is cut among the ranks like the first input, and each input along its dim."""

    def own(x, dim):
        return x.chunk(RANKS, dim)[dist.get_rank()]

    inputs = [x.requires_grad_() for x in inputs]
    parts = [own(x, dim).detach().requires_grad_() for x, dim in zip(inputs, dims, strict=True)]
    expected, actual = whole(*inputs), split(*parts)
    assert_near(actual, own(expected, dims[0]))
    cotangent = torch.randn_like(expected)
    expected.backward(cotangent)
    actual.backward(own(cotangent, dims[0]))
    for part, x, dim in zip(parts, inputs, dims, strict=True):
        assert_near(part.grad, own(x.grad, dim), expected.dtype)


def check_attention(dtype):
    shape = (192, 192)
    layout = bsk.Layout.window(shape, 32, 40) | bsk.Layout.global_tokens(shape, 32, [0])
    assert_equals_one_rank(
        lambda *x: bsk.distributed.attention(*x, layout, causal=True),
        lambda *x: bsk.attention(*x, layout, causal=True),
        [torch.randn(2, heads, 192, 32, dtype=dtype) for heads in (8, 4, 4)],
        (2, 2, 2),
    )


def check_experts(dtype, ids):
    own_ids, layout = ids.chunk(RANKS)[dist.get_rank()], bsk.Layout.random((128, 128), 64, 0.5)
    shapes = (len(ids), 128), ids.shape, (4, 128, 128), (4, 128, 64)
    assert_equals_one_rank(
        lambda x, w, up, down: bsk.distributed.experts(x, own_ids, w, bsk.pack(up, layout), down),
        lambda x, w, up, down: bsk.experts(x, ids, w, bsk.pack(up, layout), down),
        [torch.randn(shape, dtype=dtype) / 4 for shape in shapes],
        (0, 0, 0, 0),
    )


def run_rank(rank, backend, store):
    if backend == "nccl":
        torch.cuda.set_device(rank % torch.cuda.device_count())
        torch.set_default_device("cuda")
        if torch.cuda.device_count() < RANKS:  # NCCL lets ranks share a GPU only as two hosts
            os.environ |= {"NCCL_HOSTID": f"rank{rank}", "NCCL_SOCKET_IFNAME": "lo"}
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    dist.init_process_group(backend, f"file://{store}", datetime.timedelta(seconds=60), RANKS, rank)
    torch.manual_seed(0)
    for dtype in torch.float32, torch.bfloat16:
        check_attention(dtype)
        check_experts(dtype, torch.randint(-1, 4, (40, 2)))
        check_experts(dtype, torch.randint(2, (40, 2)))  # the second rank's experts get nothing
    dist.destroy_process_group()


@pytest.mark.parametrize("backend", ["gloo", "nccl"])
def test_two_ranks_equal_one(backend, tmp_path):
    if backend == "nccl" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    torch.multiprocessing.spawn(run_rank, (backend, tmp_path / "store"), RANKS)
