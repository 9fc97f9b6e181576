#!/usr/bin/env python3
"""Prunes distilgpt2's linear layers to blocks and gives it bsk's attention. Then it checks that
the logits and the generated tokens are PyTorch's on the same masked weights.

It needs transformers, and downloads the model. Nothing is retrained, so the text gets worse.
"""

import copy
import functools

import bsk
import torch
from torch import Tensor, nn
from transformers import (
    AttentionInterface,
    AttentionMaskInterface,
    AutoModelForCausalLM,
    AutoTokenizer,
)
from transformers.masking_utils import sdpa_mask
from transformers.pytorch_utils import Conv1D

MODEL = "distilbert/distilgpt2"
BLOCK, DENSITY = 32, 0.75
PROMPTS = [
    "A matrix is block-sparse if most of its blocks are zero. A kernel that skips those blocks "
    "reads less memory and does less arithmetic, and so it can be faster than a dense one when",
    "The capital of France is",
]


@functools.lru_cache(256)
def causal_layout(queries: int, keys: int) -> bsk.Layout:
    return bsk.Layout.causal((queries, keys), BLOCK, bottom_right=True)


def attention(
    module: nn.Module,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    visible: Tensor | None,
    scaling: float | None = None,
    dropout: float = 0.0,
    **_: object,
) -> tuple[Tensor, None]:
    """Causal attention over a growing cache. `visible` is None unless there is padding."""
    if dropout:
        raise ValueError("bsk's attention has no dropout; set the model's to 0")
    layout = causal_layout(q.shape[2], k.shape[2])
    hidden = None if visible is None else ~visible
    out = bsk.attention(
        q, k, v, layout, scale=scaling, causal=True, bottom_right=True, hidden=hidden
    )
    return out.transpose(1, 2), None


def prune(model: nn.Module, twin: nn.Module) -> None:
    """Makes the model's layers sparse, and zeroes the same weights in its dense twin."""
    for name, layer in twin.named_modules():
        if isinstance(layer, Conv1D):  # GPT-2's linear layer, which stores the transpose
            dense = nn.Linear(*layer.weight.shape, device="meta")
            dense.weight, dense.bias = nn.Parameter(layer.weight.mT), layer.bias
            layout = bsk.Layout.from_values(dense.weight, BLOCK, DENSITY)
            model.set_submodule(name, bsk.SparseLinear.from_dense(dense, layout=layout))
            kept = torch.kron(layout.to_mask(), torch.ones(BLOCK, BLOCK, dtype=torch.bool))
            layer.weight *= kept.mT.to(layer.weight.device)


@torch.no_grad()
def main() -> None:
    AttentionInterface.register("bsk", attention)
    AttentionMaskInterface.register("bsk", sdpa_mask)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    twin = AutoModelForCausalLM.from_pretrained(MODEL).to(device)
    model = copy.deepcopy(twin)
    model.set_attn_implementation("bsk")
    prune(model, twin)

    tokenizer = AutoTokenizer.from_pretrained(MODEL, padding_side="left")
    tokenizer.pad_token = tokenizer.eos_token
    batch = tokenizer(PROMPTS, padding=True, return_tensors="pt").to(device)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        logits = model(**batch).logits
    calls = {event.key: event.count for event in profile.key_averages()}
    layers = model.config.n_layer
    assert (calls["bsk::attention"], calls["bsk::matmul"]) == (layers, 4 * layers)

    is_token = batch.attention_mask.bool()
    actual, expected = logits[is_token], twin(**batch).logits[is_token]
    error, largest = (actual - expected).abs().max().item(), expected.abs().max().item()
    print(f"Logits of up to {largest:.0f} differ from PyTorch's by {error:.1e}, on {device}")
    assert error <= 1e-5 * largest

    options = {"max_new_tokens": 8, "do_sample": False, "pad_token_id": tokenizer.pad_token_id}
    tokens = model.generate(**batch, **options)
    print(repr(tokenizer.decode(tokens[-1], skip_special_tokens=True)))
    assert tokens.equal(twin.generate(**batch, **options))


if __name__ == "__main__":
    main()
