"""From an operator's arguments to runs of the library, through a bounded cache of plans."""

from __future__ import annotations

import functools
import weakref
from array import array as packed
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor

from ._array import Array
from ._library import Error, check, context, create, ffi, lib, struct

MOST_LAUNCHES = 4096


@dataclass
class Call:
    """One run. Each tensor argument and each result goes to the field of its own name."""

    function: str  # without "bsk_"
    params: dict[str, Any]  # the plan's; an Array stands for its operand
    results: dict[str, Array | None]
    values: dict[str, Any] = field(default_factory=dict)  # the run's host values
    planner: str = ""  # if it is not the function's own
    # An extent that a run may shorten, and the two params whose first dimension it is.
    tokens: tuple[str, str, str] | None = None


class _Plan:
    def __init__(self, planner: Any, device: torch.device, params: Any) -> None:
        self.handle = create(planner, lib.bsk_plan_destroy, context(device), params)
        self.workspace_bytes: int = lib.bsk_plan_workspace_bytes(self.handle)


# A plan lives while a cached launch or a graph holds it. Its key has its layouts' names too, since
# an address may be reused.
_plans: weakref.WeakValueDictionary[Any, _Plan] = weakref.WeakValueDictionary()
# PyTorch does not tell when a graph is gone, so these stay.
_captured: set[_Plan] = set()


def _leave_room(call: Call) -> None:
    """Plans for the next power of two, so that a new number of tokens rarely means a new plan."""
    if not call.tokens:
        return
    extent, *names = call.tokens
    if any(call.params[name].is_turned for name in names):
        return
    call.values[extent] = tokens = call.params[names[0]].shape[0]
    for name in names:
        array = call.params[name]
        array = array if array.is_describable else array.like()
        shape = (1 << max(tokens - 1, 0).bit_length(), array.shape[1])
        call.params[name] = replace(array, shape=shape)


def _plan_for(call: Call, device: torch.device, storages: tuple[str, ...]) -> _Plan:
    name = f"bsk_{call.planner or call.function}_plan"
    planner = getattr(lib, name)
    fields = {
        key: value.operand() if isinstance(value, Array) else value
        for key, value in call.params.items()
        if value is not None
    }
    params = struct(ffi.typeof(planner).args[1], fields)
    key = name, device, storages, bytes(ffi.buffer(params))
    return _plans.get(key) or _plans.setdefault(key, _Plan(planner, device, params))


def _needs_copy(argument: Array, param: Any) -> bool:
    if isinstance(param, Array) and param.is_given:
        return not param.is_describable
    return not argument.is_plain


class _Launch:
    """All of a run but its addresses. The argument struct is kept as words, which fill quickly."""

    def __init__(self, call: Call, arguments: dict[str, Any], device: torch.device) -> None:
        self.gpu = device.index if device.type == "cuda" else None
        self.function = getattr(lib, f"bsk_{call.function}")
        ctype = ffi.typeof(self.function).args[1]
        fields = dict(ctype.item.fields)
        self.inputs, self.copies = [], []
        for position, (name, argument) in enumerate(arguments.items()):
            if isinstance(argument, Array):
                self.inputs.append((position, fields[name].offset // 8))
                if _needs_copy(argument, call.params.get(name)):
                    self.copies.append(position)
        self.results = [
            array and (fields[name].offset // 8, array, array.all_strides)
            for name, array in call.results.items()
        ]

        _leave_room(call)
        self.plan = _plan_for(
            call, device, tuple(a for a in arguments.values() if isinstance(a, str))
        )
        self.values = {
            name: ffi.new(fields[name].type, v) if fields[name].type.kind == "pointer" else v
            for name, v in call.values.items()
            if v is not None
        }
        if self.plan.workspace_bytes:
            self.values["workspace_bytes"] = self.plan.workspace_bytes
            self.workspace = fields["workspace"].offset // 8
        template = struct(ctype, self.values)
        self.words = packed("Q", bytes(ffi.buffer(template)))
        self.words_type = ffi.typeof(ffi.getctype(ctype.item, "[1]"))
        self.plans = (self.plan,)

    def __call__(self, args: Any) -> Any:
        first, plan = args[0], self.plan
        if self.copies:
            args = list(args)
            for position in self.copies:
                args[position] = args[position].clone(memory_format=torch.contiguous_format)
        words = self.words[:]
        for position, word in self.inputs:
            words[word] = args[position].data_ptr()
        results = []
        for result in self.results:
            tensor = None
            if result:
                word, array, strides = result
                tensor = first.new_empty_strided(array.shape, strides, dtype=array.dtype)
                if array.is_zeroed:
                    tensor.zero_()
                words[word] = tensor.data_ptr()
            results.append(tensor)
        if plan.workspace_bytes:
            workspace = first.new_empty(plan.workspace_bytes, dtype=torch.uint8)
            words[self.workspace] = workspace.data_ptr()
        stream = stream_for(self.gpu, self.plans)
        check(self.function(plan.handle, ffi.from_buffer(self.words_type, words), stream))
        return tuple(results) if len(results) > 1 else results[0]


def stream_for(gpu: int | None, plans: Sequence[_Plan]) -> Any:
    """The current stream. If it is being captured, the plans are kept for the graph."""
    # torch.cuda.current_stream builds an object, at many times the cost. The default stream is 0,
    # and cannot be captured.
    if gpu is None or not (raw := torch._C._cuda_getCurrentRawStream(gpu)):
        return ffi.NULL
    if torch.cuda.is_current_stream_capturing():
        _captured.update(plans)
    return ffi.cast("bsk_stream", raw)


class Launcher:
    """Runs the call that `describe` makes of an operator's arguments, with Arrays for tensors."""

    def __init__(self, describe: Callable[..., Any], kinds: dict[str, str]) -> None:
        self.describe = describe
        self.names = [name.rstrip("_") for name in kinds]
        self.tensors = [i for i, kind in enumerate(kinds.values()) if kind.startswith("Tensor")]

    def prepare(self, args: list[Any], device: torch.device) -> Any:
        return _Launch(self.describe(*args), dict(zip(self.names, args, strict=True)), device)

    def run(self, *args: Any) -> Any:
        key = list(args)
        for i in self.tensors:
            if (t := args[i]) is not None:
                strides = None if t.is_contiguous() else t.stride()
                key[i] = t.shape, strides, t.dtype, t.get_device(), t.data_ptr() & 15
        return _prepare(self, *key)(args)

    def fake(self, *args: Any) -> Any:
        arrays = (Array(tuple(a.shape), a.dtype) if isinstance(a, Tensor) else a for a in args)
        results = [
            array and args[0].new_empty_strided(array.shape, array.all_strides, dtype=array.dtype)
            for array in self.describe(*arrays).results.values()
        ]
        return tuple(results) if len(results) > 1 else results[0]


def _device_of(index: int) -> torch.device:
    return torch.device("cpu") if index < 0 else torch.device("cuda", index)


@functools.lru_cache(MOST_LAUNCHES)
def _prepare(launcher: Launcher, *key: Any) -> Any:
    args, device = list(key), _device_of(key[0][3])
    for i in launcher.tensors:
        if key[i] is not None:
            shape, strides, dtype, index, misalignment = key[i]
            if (own_device := _device_of(index)) != device:
                raise Error(
                    f"{launcher.names[i]} is on {own_device}, but {launcher.names[0]} on {device}"
                )
            args[i] = Array(tuple(shape), dtype, strides, misalignment=misalignment, is_given=True)
    return launcher.prepare(args, device)


def plan_count() -> int:
    """How many plans exist."""
    return len(_plans)


def clear_plans() -> None:
    """Frees every plan but those that a CUDA graph has captured."""
    _prepare.cache_clear()
