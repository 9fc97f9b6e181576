#!/usr/bin/env python3
"""Times prefill and decoding of a model shaped like Llama 3 8B, dense beside sparse.

The weights are random and bf16. Every step is one CUDA graph, from token ids to the last token's
logits. The embedding, the output layer, norms, rotation and the gate are PyTorch's in every row.
The dense row has the faster of PyTorch's cuDNN and flash attention.
"""

import argparse
import copy
import functools
import statistics
from collections.abc import Callable
from typing import Any

import bsk
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

HIDDEN, WIDTH, HEADS, KEY_HEADS, SIZE, VOCABULARY = 4096, 14336, 32, 8, 128, 128256

# How the linear layers are pruned, and attention's window.
SPARSE: dict[str, tuple[dict[str, Any], int]] = {
    "2:4": ({"two_four": True}, 0),
    "blocks of 128, 50%": ({"block": 128, "density": 0.5}, 0),
    "blocks of 128, 25%": ({"block": 128, "density": 0.25}, 0),
    "blocks of 32, 50%": ({"block": 32, "density": 0.5}, 0),
    "blocks of 128, 25%; window of 1024": ({"block": 128, "density": 0.25}, 1024),
}

Attention = Callable[[Tensor, Tensor, Tensor], Tensor]


def dense_attention(backend: SDPBackend, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    with sdpa_kernel(backend):
        return F.scaled_dot_product_attention(q, k, v, is_causal=q.shape[2] > 1, enable_gqa=True)


def sparse_attention(window: int, queries: int, keys: int) -> Attention:
    rule: dict[str, Any] = {"causal": True, "bottom_right": True}
    layout = bsk.Layout.window((queries, keys), 128, window or keys, **rule)
    return lambda q, k, v: bsk.attention(q, k, v, layout, window=window, **rule)


class Layer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.qkv = nn.Linear(HIDDEN, (HEADS + 2 * KEY_HEADS) * SIZE, bias=False)
        self.out = nn.Linear(HEADS * SIZE, HIDDEN, bias=False)
        self.gate_up = nn.Linear(HIDDEN, 2 * WIDTH, bias=False)
        self.down = nn.Linear(WIDTH, HIDDEN, bias=False)
        self.norms = nn.ModuleList(nn.RMSNorm(HIDDEN) for _ in range(2))

    def forward(self, x: Tensor, turns: Tensor, cache: Tensor, attend: Attention) -> Tensor:
        """x holds the cache's last tokens. The cache is (2, batch, tokens, key heads, size)."""
        qk, v = self.qkv(self.norms[0](x)).unflatten(2, (-1, SIZE)).split(HEADS + KEY_HEADS, 2)
        qk = torch.addcmul(qk * turns[0], qk.roll(SIZE // 2, 3), turns[1])
        cache[0, :, -x.shape[1] :], cache[1, :, -x.shape[1] :] = qk[:, :, HEADS:], v
        heads = attend(qk[:, :, :HEADS].transpose(1, 2), *cache.transpose(2, 3))
        x = x + self.out(heads.transpose(1, 2).flatten(2))
        gate, up = self.gate_up(self.norms[1](x)).chunk(2, 2)
        return x + self.down(F.silu(gate) * up)


class Model(nn.Module):
    def __init__(self, layers: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(VOCABULARY, HIDDEN)
        self.layers = nn.ModuleList(Layer() for _ in range(layers))
        self.head = nn.Sequential(nn.RMSNorm(HIDDEN), nn.Linear(HIDDEN, VOCABULARY, bias=False))

    def forward(self, ids: Tensor, turns: Tensor, caches: Tensor, attend: Attention) -> Tensor:
        x = self.embedding(ids)
        for layer, cache in zip(self.layers, caches, strict=True):
            x = layer(x, turns, cache, attend)
        return self.head(x[:, -1])


def pruned(dense: Model, pruning: dict[str, Any]) -> Model:
    model = copy.deepcopy(dense, {id(tensor): tensor for tensor in dense.parameters()})
    for name, module in dense.layers.named_modules():
        if isinstance(module, nn.Linear):
            model.layers.set_submodule(name, bsk.SparseLinear.from_dense(module, **pruning))
    return model


def rotation(first: int, end: int) -> Tensor:
    """The cosines and the signed sines of the rotary embedding, for these positions."""
    positions = torch.arange(first, end, dtype=torch.float32)[:, None, None]
    angles = positions * 5e5 ** (torch.arange(0, SIZE, 2, dtype=torch.float32) / -SIZE)
    cos, sin = angles.cos(), angles.sin()
    return torch.stack([torch.cat([cos, cos], 2), torch.cat([-sin, sin], 2)]).bfloat16()


def milliseconds(step: Callable[[], Tensor], repeats: int) -> float:
    """The median over replays of the step's graph."""
    step()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        logits = step()
    events = [torch.cuda.Event(enable_timing=True) for _ in range(repeats + 1)]
    for event in events:
        graph.replay()
        event.record()
    if not logits.isfinite().all():
        raise ArithmeticError("the logits are not finite")
    return float(statistics.median(map(torch.cuda.Event.elapsed_time, events, events[1:])))


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--layers", type=int, default=32)
    parser.add_argument("--tokens", type=int, default=8192, help="of each sequence")
    parser.add_argument("--batch", type=int, default=16, help="of the second decoding column")
    options = parser.parse_args()
    torch.set_default_device("cuda")
    torch.set_default_dtype(torch.bfloat16)

    dense, keys = Model(options.layers), options.tokens
    caches = torch.randn(options.layers, 2, options.batch, keys, KEY_HEADS, SIZE)
    steps = [(1, keys), (1, 1), (options.batch, 1)]  # batch and queries

    def time(model: Model, attend: Attention, batch: int, queries: int) -> float:
        ids, turns = torch.randint(VOCABULARY, (batch, queries)), rotation(keys - queries, keys)
        inputs = ids, turns, caches[:, :, :batch], attend
        return milliseconds(lambda: model(*inputs), 3 if queries > 1 else 21)

    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, {options}\n")
    print(f"| Model | Prefill, ms | Decoding 1, ms | Decoding {options.batch}, ms |")
    print("|---|---|---|---|")
    backends = SDPBackend.CUDNN_ATTENTION, SDPBackend.FLASH_ATTENTION
    peers = [functools.partial(dense_attention, backend) for backend in backends]
    baseline = [min(time(dense, attend, *step) for attend in peers) for step in steps]
    print("| dense PyTorch |", " | ".join(f"{ms:.2f}" for ms in baseline), "|", flush=True)
    for name, (pruning, window) in {"dense; bsk's attention": ({}, 0), **SPARSE}.items():
        model = pruned(dense, pruning) if pruning else dense
        times = [time(model, sparse_attention(window, step[1], keys), *step) for step in steps]
        cells = [f"{ms:.2f} ({base / ms:.2f}x)" for ms, base in zip(times, baseline, strict=True)]
        print(f"| {name} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
