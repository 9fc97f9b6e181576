"""A tensor's description without its memory, and the library's operand for it.

An operator takes a matrix as a tensor, a topology or None, and a *storage*. That is a string of:

    "dense", or a layout's name
    "2:4", an element type, rows and columns, if it is compressed
    "T", if the matrix is the transpose of what is stored
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch

from ._layout import Layout, levels
from ._library import Error, element_type, lib

DENSE = "dense"
Shape = tuple[int, ...]
_LEVEL_STRIDES = ("batch_stride", "head_stride")


def transposed(storage: str) -> str:
    return storage[:-2] if storage.endswith(" T") else storage + " T"


def layout_of(storage: str) -> Layout | None:
    name = storage.partition(" ")[0]
    return None if name == DENSE else Layout.named(name)


def compression_of(storage: str) -> tuple[torch.dtype, int, int] | None:
    """The element type and the stored rows and columns of a compressed matrix."""
    if " 2:4 " not in storage:
        return None
    dtype, rows, cols = storage.split()[2:5]
    return getattr(torch, dtype.removeprefix("torch.")), int(rows), int(cols)


def broadcast(first: Shape, second: Shape) -> Shape:
    """The batch of two batches. The library has no level to spare, so their ranks must agree."""
    if not first or not second:
        return first or second
    pairs = list(zip(first, second, strict=False))
    if len(first) != len(second) or any(a != b and a != 1 and b != 1 for a, b in pairs):
        raise Error(
            f"batches of {first} and {second} do not broadcast; they need one rank, and extents "
            "that are equal or 1"
        )
    return tuple(b if a == 1 else a for a, b in pairs)


def _gapless(shape: Shape) -> Shape:
    strides = [1]
    for extent in reversed(shape[1:]):
        strides.append(strides[-1] * torch.sym_max(extent, 1))
    return tuple(reversed(strides)) if shape else ()


def _compressed_bytes(storage: str) -> int:
    array = Array((0,), torch.uint8, storage=storage)
    count: int = lib.bsk_operand_bytes(array.operand())
    return count


@dataclass(frozen=True)
class Array:
    shape: Shape
    dtype: torch.dtype
    strides: Shape | None = None  # None if there are no gaps
    storage: str = DENSE
    misalignment: int = 0  # the address modulo 16
    is_given: bool = False  # an argument, and not a result
    is_zeroed: bool = False  # a result that the library does not write all of
    may_turn: bool = False  # the kernels are as fast if it is stored column by column

    @staticmethod
    def holding(extents: Sequence[int], dtype: torch.dtype, storage: str = DENSE) -> Array:
        """A result that holds a batch of matrices with these extents."""
        layout, compression = layout_of(storage), compression_of(storage)
        if len(extents) < 2:
            raise Error(f"a result has the shape {tuple(extents)}; it needs rows and columns")
        batch, (rows, cols) = tuple(extents[:-2]), extents[-2:]
        matrix = (cols, rows) if storage.endswith(" T") else (rows, cols)
        if layout:
            patterns = layout.shape[:-2]
            if matrix != layout.shape[-2:]:
                raise Error(f"the result is {matrix}, but its layout is {layout.shape[-2:]}")
            if patterns:
                pairs = zip(broadcast(batch, patterns), patterns, strict=True)
                batch = tuple(extent if own == 1 else 1 for extent, own in pairs)
                batch = () if all(extent == 1 for extent in batch) else batch
        if compression:
            return Array((*batch, _compressed_bytes(storage)), torch.uint8, storage=storage)
        if layout:
            shape = (*batch, layout.blocks, *layout.block)
            return Array(shape, dtype, storage=storage, is_zeroed=layout.is_dynamic)
        return Array((*batch, *matrix), dtype, storage=storage)

    def read_as(
        self, name: str, storage: str = DENSE, topology: Array | None = None, may_turn: bool = False
    ) -> Array:
        """This argument as a batch of matrices. The library cannot see if memory is too short."""
        layout = layout_of(storage)
        if compression_of(storage):
            self.require(name, torch.uint8, (*self.shape[:-1], _compressed_bytes(storage)))
        elif layout:
            self.require(name, self.dtype, (*self.shape[:-3], layout.blocks, *layout.block))
        elif len(self.shape) < 2:
            raise Error(f"{name} has the shape {self.shape}; it needs rows and columns")
        require_topology(name, storage, topology)
        return replace(self, storage=storage, may_turn=may_turn)

    def require(self, name: str, dtype: torch.dtype, shape: Shape) -> None:
        if self.dtype != dtype or self.shape != shape:
            raise Error(
                f"{name} is {self.dtype} of shape {self.shape}; it must be {dtype} of shape {shape}"
            )

    def like(self, is_zeroed: bool = False) -> Array:
        """A result of the same form, without gaps."""
        layout = layout_of(self.storage)
        is_zeroed |= bool(layout and layout.is_dynamic)
        return Array(self.shape, self.dtype, storage=self.storage, is_zeroed=is_zeroed)

    @property
    def _own_rank(self) -> int:
        return 1 if compression_of(self.storage) else 3 if layout_of(self.storage) else 2

    @property
    def element(self) -> torch.dtype:
        return element_of(self.dtype, self.storage)

    @property
    def extents(self) -> Shape:
        """The batch, the rows and the columns, after transposition."""
        return extents_of(self.shape, self.storage)

    @property
    def all_strides(self) -> Shape:
        return self.strides or _gapless(self.shape)

    def _is_gapless_from(self, start: int) -> bool:
        rows = zip(self.shape, self.all_strides, _gapless(self.shape), strict=True)
        return all(extent < 2 or own == wanted for extent, own, wanted in list(rows)[start:])

    @property
    def is_plain(self) -> bool:
        return not self.misalignment and self._is_gapless_from(0)

    def _runs_along(self, inner: int, outer: int) -> bool:
        shape, strides = self.shape, self.all_strides
        adjacent = shape[inner] < 2 or strides[inner] == 1
        return adjacent and (shape[outer] < 2 or strides[outer] >= shape[inner])

    @property
    def is_turned(self) -> bool:
        """Whether the library reads it in place as a transpose."""
        may_turn = self.may_turn and self._own_rank == 2
        return may_turn and not self._runs_along(-1, -2) and self._runs_along(-2, -1)

    @property
    def is_describable(self) -> bool:
        """Whether an operand can say how it lies. If not, it is copied."""
        if self.misalignment % self.dtype.itemsize:  # as in some mapped checkpoints
            return False
        if self._own_rank == 2:
            return self._runs_along(-1, -2) or self.is_turned
        return self.is_plain if self._own_rank == 1 else self._is_gapless_from(-3)

    def operand(self) -> Any:
        if not self.is_describable:
            return self.like().operand()
        layout, element = layout_of(self.storage), element_type(self.element)
        *batch, rows, cols = extents_of(self.shape, self.storage.removesuffix(" T"))
        strides = self.all_strides
        if self.is_turned:
            rows, cols = cols, rows
        matrix = (
            lib.bsk_sparse(layout.handle, element) if layout else lib.bsk_dense(rows, cols, element)
        )
        operand = lib.bsk_batched(matrix, *levels(batch))
        if compression_of(self.storage):
            operand = lib.bsk_compressed(operand, lib.BSK_FORMAT_2_4_V1)
        elif self.strides:
            lead = self.shape[: -self._own_rank]
            for extent, stride, field in zip(lead, strides, _LEVEL_STRIDES, strict=False):
                if extent > 1:
                    setattr(operand, field, stride)
            if not layout and rows > 1:
                operand.row_stride = strides[-1 if self.is_turned else -2]
        operand.alignment = self.dtype.itemsize if self.misalignment else 16
        operand.orientation = self.is_turned != self.storage.endswith(" T")
        return operand


def matrix_extents(batch: Shape, own: Shape, is_transposed: bool) -> Shape:
    """The extents of a batch of values, whose `own` shape may have a batch of patterns."""
    patterns, (rows, cols) = own[:-2], own[-2:]
    whole = broadcast(batch, patterns)
    if any(a != 1 and b != 1 for a, b in zip(batch, patterns, strict=False)):
        raise Error(
            f"values have a batch of {batch} and their layout one of {patterns}; where the layout "
            "has several patterns, the values' extent must be 1"
        )
    return (*whole, cols, rows) if is_transposed else (*whole, rows, cols)


def extents_of(shape: Sequence[int], storage: str) -> Shape:
    """The extents of the matrices that a tensor of this shape holds."""
    layout, compression, shape = layout_of(storage), compression_of(storage), tuple(shape)
    if compression:
        batch, own = shape[:-1], layout.shape if layout else compression[1:]
    elif layout:
        batch, own = shape[:-3], layout.shape
    elif len(shape) >= 2:
        batch, own = shape[:-2], shape[-2:]
    else:
        raise Error(f"a tensor has the shape {shape}; it needs rows and columns")
    return matrix_extents(batch, own, storage.endswith(" T"))


def element_of(dtype: torch.dtype, storage: str) -> torch.dtype:
    compression = compression_of(storage)
    return compression[0] if compression else dtype


def require_topology(name: str, storage: str, topology: Array | None) -> None:
    layout = layout_of(storage)
    if layout and layout.is_dynamic:
        if topology is None:
            raise Error(f"the layout of {name} is dynamic; give a Topology in its place")
        size = lib.bsk_topology_bytes(layout.handle)
        topology.require(f"the topology of {name}", torch.uint8, (size,))
