"""What the operators should give, in plain PyTorch on dense float64 tensors."""

import math

import bsk
import torch
import torch.nn.functional as F

ACTIVATIONS = {
    "none": lambda x: x,
    "relu": F.relu,
    "gelu": F.gelu,
    "silu": F.silu,
    "swiglu": lambda x: F.silu(x.chunk(2, -1)[0]) * x.chunk(2, -1)[1],
    "geglu": lambda x: F.gelu(x.chunk(2, -1)[0]) * x.chunk(2, -1)[1],
}

# Shares of a result's largest magnitude. A 16-bit result has been rounded up to four times, each by
# half an epsilon. In f32 the order of sums of a few hundred terms matters more.
TOLERANCES = {torch.float32: 2**-18, torch.bfloat16: 2 * 2**-7, torch.float16: 2 * 2**-10}


def assert_near(actual, expected, dtype=None):
    finite = expected[expected.isfinite()]
    largest = finite.abs().max().item() if finite.numel() else 0
    limit = TOLERANCES[dtype or actual.dtype] * largest
    torch.testing.assert_close(actual.double(), expected.double(), rtol=0, atol=limit)


def assert_same_function(actual, expected, *inputs, dtype=None):
    """Compares the results, and the gradients of all inputs for one random cotangent."""
    dtype = dtype or inputs[0].dtype
    narrow = [x.detach().requires_grad_() for x in inputs]
    wide = [x.detach().double().requires_grad_() for x in inputs]
    result, wanted = actual(*narrow), expected(*wide)
    assert_near(result, wanted, dtype)
    cotangent = torch.randn(result.shape, device=result.device).to(result.dtype)
    gradients = torch.autograd.grad(result, narrow, cotangent)
    wanted_gradients = torch.autograd.grad(wanted, wide, cotangent.double())
    for gradient, wanted_gradient in zip(gradients, wanted_gradients, strict=True):
        assert_near(gradient, wanted_gradient, dtype)


def elements(layout):
    """True for each element of a stored block."""
    mask = layout.to_mask().to(torch.get_default_device())
    mask = mask.repeat_interleave(layout.block[0], -2).repeat_interleave(layout.block[1], -1)
    return mask[..., : layout.shape[-2], : layout.shape[-1]]


def dense(x):
    return bsk.unpack(x) if isinstance(x, bsk.Sparse) else x


def attention(q, k, v, visible, bias=0, scale=None, soft_cap=0, sinks=None):
    """The result and the log-sum-exp."""
    k, v = (x.repeat_interleave(q.shape[1] // x.shape[1], 1) for x in (k, v))
    scores = q @ k.mT * (scale or q.shape[-1] ** -0.5)
    if soft_cap:
        scores = soft_cap * torch.tanh(scores / soft_cap)
    scores = (scores + bias).masked_fill(~visible, -math.inf)
    weights = scores.exp()
    total = weights.sum(-1) + (0 if sinks is None else sinks.exp()[:, None])
    return weights @ v / total.clamp(min=1e-300)[..., None], total.log()


def experts(x, ids, weights, up, down, activation="swiglu"):
    results = ACTIVATIONS[activation](x @ up.mT) @ down.mT
    chosen = ids[..., None] == torch.arange(len(up), device=ids.device)
    return torch.einsum("tce,tc,eth->th", chosen.to(x.dtype), weights, results)


def two_four(x):
    """True for the larger half of each group, of four or in f32 of two; the earlier wins a tie."""
    groups = x.abs().unflatten(-1, (-1, 2 if x.dtype == torch.float32 else 4))
    ranks = groups.argsort(dim=-1, descending=True, stable=True).argsort(-1)
    return (ranks < groups.shape[-1] // 2).flatten(-2)
