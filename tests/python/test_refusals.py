import bsk
import pytest
import torch
from bsk import Layout, Sparse, SparseLinear, Topology
from torch import ones

LAYOUT, DYNAMIC = Layout.full((32, 32), 16), Layout.dynamic((32, 32), 16)


def attend(pattern=LAYOUT, size=16, **options):
    return bsk.attention(*ones(3, 1, 1, 32, size), pattern, **options)


def int32(*shape):
    return torch.zeros(shape, dtype=torch.int32)


def differentiate_paged():
    q = ones(1, 1, 32, 16, requires_grad=True)
    bsk.attention(q, q, q, LAYOUT, page_table=int32(1, 1)).sum().backward()


def differentiate_scaled():
    a = ones(4, 4, requires_grad=True)
    bsk.matmul(a, a, a_scale=ones(())).sum().backward()


REFUSALS = {
    # The library's own messages.
    "block is 24": lambda: Layout.full((48, 48), 24),
    "q has 12 columns; a head's size must be a multiple of 8": lambda: attend(size=12),
    "a is f32, b is f16": lambda: bsk.matmul(ones(4, 4), ones(4, 4).half()),
    "layout is 1 x 1 x 64 x 64": lambda: attend(Layout.full((64, 64), 16)),
    "2:4 takes blocks of 64 and up": lambda: bsk.compress(bsk.pack(ones(32, 32), LAYOUT)),
    "is dynamic": DYNAMIC.to_mask,
    # What it cannot see.
    r"must have \(2, 2\)": lambda: Layout.from_mask(ones(2, 3), 16, (32, 32)),
    r"of shape \(3,\)": lambda: Layout.from_bsr(int32(2), int32(0), 16, (32, 32)),
    r"of shape \(4, 16, 16\)": lambda: bsk.unpack(Sparse(ones(3, 16, 16), LAYOUT)),
    r"must be torch.uint8 of shape \(9216,\)": lambda: bsk.decompress(
        bsk.TwoFour(ones(9, dtype=torch.uint8), torch.float16, (64, 128))
    ),
    "give a Topology in its place": lambda: attend(DYNAMIC),
    "the topology of the scores is": lambda: attend(Topology(DYNAMIC, ones(4).byte())),
    "key_lengths is torch.int64": lambda: attend(key_lengths=int32(1).long()),
    "key_offsets is torch.int32 of shape": lambda: attend(
        query_offsets=int32(3), key_offsets=int32(2)
    ),
    r"bias has the shape \(3,\)": lambda: bsk.matmul(ones(4, 4), ones(4, 4), bias=ones(3)),
    "a_scale is torch.float64": lambda: bsk.matmul(*ones(2, 4, 4), a_scale=ones(()).double()),
    r"offsets is .* \(3,\)$": lambda: bsk.grouped_linear(ones(4, 8), ones(2, 8, 8), int32(2)),
    "a is 4 x 5 and b is 4 x 5": lambda: bsk.matmul(ones(4, 5), ones(4, 5)),
    "do not broadcast": lambda: bsk.matmul(ones(2, 4, 4), ones(2, 2, 4, 4)),
    "two dimensions at most": lambda: bsk.softmax(ones(2, 2, 2, 4, 4)),
    "needs rows and columns": lambda: bsk.row_sum(ones(4)),
    "complex64, which bsk has no type for": lambda: bsk.softmax(ones(4, 4).cfloat()),
    "activation is 'tanh'": lambda: bsk.matmul(*ones(2, 4, 4), activation="tanh"),
    "give the result's dtype": lambda: bsk.matmul(*ones(2, 4, 4).char()),
    "each has a row per token": lambda: bsk.experts(
        ones(4, 8), int32(3, 1), None, ones(2, 16, 8), ones(2, 8, 8)
    ),
    "as many dimensions": lambda: bsk.scatter(ones(4, 4), 0, int32(4, 4), (1, 4, 4)),
    "dim is 2": lambda: bsk.gather(ones(4, 4), 2, int32(4, 4)),
    "must be sparse_bsr": lambda: bsk.from_bsr(ones(4, 4)),
    "density is 2": lambda: SparseLinear.from_dense(torch.nn.Linear(4, 4), block=16, density=2),
    "keeps none of a row's 4 blocks": lambda: Layout.from_values(ones(16, 64), 16, 0.1),
    "nothing says how to prune": lambda: SparseLinear.from_dense(torch.nn.Linear(4, 4)),
    "no forward-mode": lambda: torch.func.jvp(bsk.softmax, (ones(4, 4),), (ones(4, 4),)),
    "k is paged": differentiate_paged,
    "with scales or 8-bit inputs has no gradient": differentiate_scaled,
}


@pytest.mark.parametrize("message", REFUSALS)
def test_a_refusal_names_its_cause(device, message):
    with pytest.raises(bsk.Error, match=message):
        REFUSALS[message]()


def test_tensors_on_two_devices_are_refused(gpu):
    with pytest.raises(bsk.Error, match="b is on cpu, but a on cuda:0"):
        bsk.matmul(ones(4, 4), ones(4, 4).cpu())
