"""Sparse matrices: a tensor together with what says how to read it."""

from __future__ import annotations

from typing import TypeAlias

from torch import Tensor, dtype

from ._array import DENSE, matrix_extents, transposed
from ._layout import Layout
from ._topology import Topology

Pattern = Layout | Topology


def pattern_parts(pattern: Pattern | None) -> tuple[str, Tensor | None]:
    """The storage and the topology that an operator takes for a pattern."""
    if isinstance(pattern, Layout):
        return pattern.name, None
    if isinstance(pattern, Topology):
        return pattern.layout.name, pattern.data
    if pattern is None:
        return DENSE, None
    raise TypeError(f"a pattern is a Layout or a Topology, not a {type(pattern).__name__}")


class Sparse:
    """A block-sparse matrix, or a batch of them.

    `values` is (..., blocks, block, block), in the order of sorted BSR. Its leading dimensions are
    a batch that shares patterns. Matmul needs zeros in the padding of edge blocks.
    """

    def __init__(self, values: Tensor, pattern: Pattern, is_transposed: bool = False) -> None:
        self.values, self.pattern, self.is_transposed = values, pattern, is_transposed
        name, self.topology = pattern_parts(pattern)
        self.storage = transposed(name) if is_transposed else name

    @property
    def mT(self) -> Sparse:
        """The same memory, read as its transpose."""
        return Sparse(self.values, self.pattern, not self.is_transposed)

    @property
    def shape(self) -> tuple[int, ...]:
        layout = self.pattern.layout if isinstance(self.pattern, Topology) else self.pattern
        return matrix_extents(tuple(self.values.shape[:-3]), layout.shape, self.is_transposed)


class TwoFour:
    """A 2:4 matrix in version 1 of the compressed format, whose bytes are `values`."""

    topology = None

    def __init__(
        self,
        values: Tensor,
        dtype: dtype,
        extents: tuple[int, int],
        pattern: Layout | None = None,
        is_transposed: bool = False,
    ) -> None:
        self.values, self.dtype, self.extents = values, dtype, extents
        self.pattern, self.is_transposed = pattern, is_transposed
        stored = f"{pattern_parts(pattern)[0]} 2:4 {dtype} {extents[0]} {extents[1]}"
        self.storage = transposed(stored) if is_transposed else stored

    @property
    def mT(self) -> TwoFour:
        """The same memory, read as its transpose."""
        return TwoFour(self.values, self.dtype, self.extents, self.pattern, not self.is_transposed)

    @property
    def shape(self) -> tuple[int, ...]:
        own = self.extents if self.pattern is None else self.pattern.shape
        return matrix_extents(tuple(self.values.shape[:-1]), own, self.is_transposed)


Matrix: TypeAlias = Tensor | Sparse | TwoFour


def parts(matrix: Matrix) -> tuple[Tensor, str, Tensor | None]:
    """The tensor, the storage and the topology that an operator takes for a matrix."""
    if isinstance(matrix, (Sparse, TwoFour)):
        return matrix.values, matrix.storage, matrix.topology
    return matrix, DENSE, None


def wrap(values: Tensor, pattern: Pattern | None) -> Tensor | Sparse:
    return values if pattern is None else Sparse(values, pattern)


def like(matrix: Matrix, values: Tensor) -> Tensor | Sparse:
    """Other values in a matrix's pattern and orientation."""
    if isinstance(matrix, Sparse):
        return Sparse(values, matrix.pattern, matrix.is_transposed)
    return values
