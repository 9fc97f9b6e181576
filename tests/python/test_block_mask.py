import bsk
import pytest
import reference
import torch
from reference import assert_near
from torch.nn.attention.flex_attention import BlockMask, create_block_mask, create_mask

BATCH, HEADS, TOKENS = 2, 2, 100


def documents(b, h, q, k):
    ids = torch.arange(TOKENS) // torch.tensor([[30], [45]])
    return ids[b, q] == ids[b, k]


def window_by_head(b, h, q, k):
    return (k <= q) & (q - k < 10 + 30 * h)


@pytest.mark.parametrize(
    "function, batch, heads, block, options",
    [
        (lambda b, h, q, k: k <= q, None, None, 32, {"causal"}),
        (lambda b, h, q, k: k <= q, None, None, (16, 64), {"causal"}),
        (lambda b, h, q, k: q // 32 == k // 32, None, None, 32, set()),
        (lambda b, h, q, k: (k <= q) | (k // 32 > q // 32), None, None, 32, {"hidden"}),
        (documents, BATCH, None, 16, {"hidden"}),
        (window_by_head, None, HEADS, 16, {"hidden"}),
    ],
)
def test_it_attends_as_the_mask_function_says(device, function, batch, heads, block, options):
    block_mask = create_block_mask(function, batch, heads, TOKENS, TOKENS, device, block)
    converted = bsk.from_block_mask(block_mask, BATCH, HEADS)
    assert converted.keys() == {"pattern", *options}
    q, k, v = torch.randn(3, BATCH, HEADS, TOKENS, 16)
    visible = create_mask(function, BATCH, HEADS, TOKENS, TOKENS, device)
    expected = reference.attention(q.double(), k.double(), v.double(), visible)[0]
    assert_near(bsk.attention(q, k, v, **converted), expected)


def test_lists_without_a_function_give_their_blocks():
    counts, columns = torch.tensor([[[1, 2]]]).int(), torch.tensor([[[[1, 0], [1, 0]]]]).int()
    converted = bsk.from_block_mask(BlockMask.from_kv_blocks(counts, columns), 3, 4)
    assert converted.keys() == {"pattern"}
    assert converted["pattern"].to_mask().tolist() == [[[[False, True], [True, True]]]]


@pytest.mark.parametrize(
    "heads, block, message",
    [(None, 16, "differs at batch entry 0 and head 1"), (HEADS, (16, 32), "only square blocks")],
)
def test_what_cannot_be_honoured_is_refused(heads, block, message):
    block_mask = create_block_mask(window_by_head, None, heads, TOKENS, TOKENS, "cpu", block)
    with pytest.raises(bsk.Error, match=message):
        bsk.from_block_mask(block_mask, BATCH, HEADS)
