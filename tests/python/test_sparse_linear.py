import copy
import io

import pytest
import torch
from bsk import SparseLinear
from reference import assert_near, elements, two_four
from torch import nn

PRUNINGS = {
    "blocks": {"block": 16, "density": 0.5},
    "2:4": {"two_four": True},
    "both": {"block": 64, "density": 0.5, "two_four": True},
}


@pytest.fixture(params=PRUNINGS)
def pruning(request):
    return PRUNINGS[request.param]


def test_it_equals_the_masked_layer(dtype, pruning):
    dense = nn.Linear(256, 72, dtype=dtype)
    layer, masked = SparseLinear.from_dense(dense, **pruning), dense.weight.detach()
    if "two_four" in pruning:
        masked = masked * two_four(masked)
    if "block" in pruning:
        assert layer.layout.to_mask().float().mean() == 0.5
        masked = masked * elements(layer.layout)
    assert layer.dense_weight().equal(masked)
    x = torch.randn(2, 5, 256, dtype=dtype)
    assert_near(layer(x), x.double() @ masked.double().mT + dense.bias)


def test_a_step_of_training_equals_the_masked_layers(device):
    dense, x = nn.Linear(64, 40), torch.randn(9, 64)
    layer = SparseLinear.from_dense(dense, block=16, density=0.5)
    dense.weight.data *= elements(layer.layout)
    for module in dense, layer:
        module(x).square().sum().backward()
        torch.optim.SGD(module.parameters(), 0.1).step()
    assert_near(layer.dense_weight(), dense.weight * elements(layer.layout))
    assert_near(layer.bias, dense.bias)


@pytest.mark.parametrize("assign", [False, True])
def test_its_state_loads_into_another_pattern(device, pruning, assign):
    saved = nn.Sequential(SparseLinear.from_dense(nn.Linear(256, 128), **pruning))
    sparser = pruning | {"density": 0.25} if "block" in pruning else pruning
    loaded = nn.Sequential(SparseLinear.from_dense(nn.Linear(256, 128), **sparser))
    file = io.BytesIO()
    torch.save(saved.state_dict(), file)
    loaded.load_state_dict(torch.load(io.BytesIO(file.getvalue())), assign=assign)
    x = torch.randn(3, 256)
    assert loaded(x).equal(saved(x)) and copy.deepcopy(saved)(x).equal(saved(x))


def test_it_trains_on_after_loading_more_blocks(device):
    saved, loaded = (
        SparseLinear.from_dense(nn.Linear(64, 32), block=16, density=density)
        for density in (0.75, 0.25)
    )
    x, optimizer = torch.randn(3, 64), torch.optim.SGD(loaded.parameters(), 0.1)
    last_loss = loaded(x).sum()  # its graph outlives the load, as in a training loop
    last_loss.backward()
    loaded.load_state_dict(saved.state_dict())
    for layer in saved, loaded:
        layer(x).sum().backward()
    optimizer.step()
    assert_near(loaded.weight, saved.weight - 0.1 * saved.weight.grad)


def test_another_format_does_not_load():
    half, brain = (
        SparseLinear.from_dense(nn.Linear(64, 64, dtype=dtype), two_four=True)
        for dtype in (torch.float16, torch.bfloat16)
    )
    with pytest.raises(RuntimeError, match="its format is"):
        half.load_state_dict(brain.state_dict())


def test_a_mask_that_does_not_fit_its_weight_does_not_load():
    layer = SparseLinear.from_dense(nn.Linear(64, 64), block=16, density=0.5)
    state = layer.state_dict()
    state["mask"].fill_(True)
    with pytest.raises(RuntimeError, match=r"its mask needs \(16, 16, 16\)"):
        layer.load_state_dict(state)


def test_it_moves_to_a_gpu(gpu, pruning):
    layer = SparseLinear.from_dense(nn.Linear(256, 128, device="cpu"), **pruning)
    x = torch.randn(3, 256)
    expected = layer(x.cpu())
    assert_near(layer.cuda()(x).cpu(), expected)
