"""Several runs as one call, in which later runs read the results of earlier ones.

An allocation costs the host more than the rest of a launch, and so does each result that autograd
records. So the results in between lie together in a flat tensor of bytes.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from operator import itemgetter
from struct import Struct
from typing import Any

import torch

from ._array import Array
from ._launch import Launcher, stream_for
from ._library import check, ffi

_ALIGNMENT = 256  # in bytes, as cudaMalloc aligns


def _bytes_of(array: Any) -> int:
    count: int = math.prod(array.shape) * array.dtype.itemsize
    return count


def _lay_out(sizes: Iterable[int]) -> tuple[list[int], int]:
    """Where arrays of so many bytes start in a flat tensor, and its length."""
    starts, end = [], 0
    for size in sizes:
        starts.append((end + _ALIGNMENT - 1) // _ALIGNMENT * _ALIGNMENT)
        end = starts[-1] + size
    return starts, end


class Chain:
    """What the steps of a composite operator call. This one only gives fake results."""

    def step(self, operator: Any) -> Callable[..., Any]:
        """The operator, as the next step."""
        fake: Callable[..., Any] = operator.launcher.fake
        return fake

    def members(self, name: str, flat: Any, *arrays: Array) -> list[Any]:
        """The arrays that another chain has joined in an argument."""
        return [flat.new_empty(array.shape, dtype=array.dtype) for array in arrays]


class _PlannedChain(Chain):
    """Each word of its argument structs has a slot. The first holds the workspace's address."""

    def __init__(
        self, steps: Callable[..., Any], args: list[Any], device: torch.device, keeps: bool
    ) -> None:
        self.device = device
        self.arrays: list[Any] = [None]  # by slot
        self.words = [0]  # by slot; a call fills in the addresses
        self.launches: list[tuple[Any, Any, Any]] = []  # with what packs and picks its words
        self.inputs = [(i, self._add(a)) for i, a in enumerate(args) if isinstance(a, Array)]
        self.copies: list[tuple[int, int]] = []  # (position, slot)
        self.made: list[tuple[int, Array]] = []
        self.inner: list[tuple[int, int, int]] = []  # (slot, the flat tensor's, offset)
        self.unplaced: dict[int, int] = {}  # the bytes of results, by slot

        results = [r for r in steps(*args, chain=self) if keeps or not isinstance(r, tuple)]
        self.returned = [self._place(result) for result in results]
        self.gpu = self.launches[0][0].gpu
        self.plans = [launch.plan for launch, *_ in self.launches]
        self.unplaced[0] = max(plan.workspace_bytes for plan in self.plans)
        if any(self.unplaced.values()):
            self._join(list(self.unplaced))

    def _add(self, array: Array | None, word: int = 0) -> int:
        self.arrays.append(array)
        self.words.append(word)
        return len(self.arrays) - 1

    def _slot(self, array: Array) -> int:
        return next(slot for slot, other in enumerate(self.arrays) if other is array)

    def _copy(self, slot: int) -> int:
        position = next(i for i, own in self.inputs if own == slot)
        self.copies.append((position, copy := self._add(None)))
        return copy

    def _join(self, slots: list[int]) -> int:
        offsets, size = _lay_out(map(self.unplaced.pop, slots))
        flat = self._add(None)
        self.made.append((flat, Array((size,), torch.uint8, (1,))))
        self.inner += [(slot, flat, offset) for slot, offset in zip(slots, offsets, strict=True)]
        return flat

    def _place(self, result: Any) -> int | None:
        if isinstance(result, tuple):
            return self._join([self._slot(array) for array in result if array])
        slot = result and self._slot(result)
        if slot in self.unplaced:
            del self.unplaced[slot]
            self.made.append((slot, result))
        return slot

    def members(self, name: str, flat: Any, *arrays: Array) -> list[Any]:
        starts, length = _lay_out(map(_bytes_of, arrays))
        flat.require(name, torch.uint8, (length,))
        outer = self._slot(flat) if flat.is_plain else self._copy(self._slot(flat))
        given = [replace(array, is_given=True) for array in arrays]
        self.inner += [(self._add(a), outer, start) for a, start in zip(given, starts, strict=True)]
        return given

    def step(self, operator: Any) -> Callable[..., Any]:
        return functools.partial(self._append, operator.launcher)

    def _append(self, launcher: Launcher, *args: Any) -> Any:
        """Plans one step, and gives its results as arguments for the next."""
        launch, results = launcher.prepare(list(args), self.device), []
        slots = [self._add(None, word) for word in launch.words]
        for position, word in launch.inputs:
            slot = self._slot(args[position])
            slots[word] = self._copy(slot) if position in launch.copies else slot
        for result in launch.results:
            given = None
            if result:
                word, array, strides = result
                given = Array(array.shape, array.dtype, strides, is_given=True)
                slots[word] = slot = self._add(given)
                if array.is_zeroed:
                    self.made.append((slot, replace(array, strides=strides)))
                else:
                    self.unplaced[slot] = _bytes_of(array)
            results.append(given)
        if launch.plan.workspace_bytes:
            slots[launch.workspace] = 0
        self.launches.append((launch, Struct(f"{len(slots)}Q").pack, itemgetter(*slots)))
        return tuple(results) if len(results) > 1 else results[0]

    def __call__(self, args: Any) -> Any:
        words = self.words[:]
        tensors: dict[int | None, torch.Tensor] = {}
        for position, slot in self.inputs:
            words[slot] = args[position].data_ptr()
        for position, slot in self.copies:
            tensors[slot] = tensor = args[position].clone(memory_format=torch.contiguous_format)
            words[slot] = tensor.data_ptr()
        for slot, array in self.made:
            tensor = torch.empty_strided(
                array.shape, array.strides, dtype=array.dtype, device=self.device
            )
            if array.is_zeroed:
                tensor.zero_()
            tensors[slot], words[slot] = tensor, tensor.data_ptr()
        for slot, flat, offset in self.inner:
            words[slot] = words[flat] + offset
        stream = stream_for(self.gpu, self.plans)
        for launch, pack, pick in self.launches:
            arguments = ffi.from_buffer(launch.words_type, pack(*pick(words)))
            check(launch.function(launch.plan.handle, arguments, stream))
        return tuple(map(tensors.get, self.returned))


class ChainLauncher(Launcher):
    """Runs the steps that describe(*arguments, chain=...) takes.

    A tuple among its results is returned as one flat tensor if the launcher `keeps`, or left out.
    """

    def __init__(self, describe: Callable[..., Any], kinds: dict[str, str], keeps: bool) -> None:
        super().__init__(describe, kinds)
        self.keeps = keeps

    def prepare(self, args: list[Any], device: torch.device) -> Any:
        return _PlannedChain(self.describe, args, device, self.keeps)

    def fake(self, *args: Any) -> Any:
        def flat(group: tuple[Any, ...]) -> Any:
            _, length = _lay_out(_bytes_of(t) for t in group if t is not None)
            return group[0].new_empty(length, dtype=torch.uint8)

        results = self.describe(*args, chain=Chain())
        return tuple(flat(r) if isinstance(r, tuple) else r for r in results)
