"""A linear layer with block-sparse or 2:4 weights."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, nn

from ._array import Array
from ._layout import Layout
from ._library import Error, element_type, lib
from ._matmul import linear
from ._move import pack, unpack
from ._sparse import Sparse, TwoFour
from ._two_four import compress, decompress


class SparseLinear(nn.Module):
    """y = x @ W.mT + bias.

    Block-sparse weights are the parameter `weight`, and train within their blocks. 2:4 weights are
    bytes in a buffer of that name: they neither train nor change type, but pass gradients on to x.
    Loading a state_dict takes its pattern, which may have another number of blocks.
    """

    def __init__(self, weight: Sparse | TwoFour, bias: Tensor | None = None) -> None:
        super().__init__()
        if not isinstance(weight, Sparse | TwoFour):
            raise TypeError("weight must be a Sparse or a TwoFour; from_dense takes a dense layer")
        if weight.topology is not None or weight.is_transposed or len(weight.shape) != 2:
            raise Error("weight must be one matrix as it is stored, and have no topology")
        self.out_features, self.in_features = weight.shape
        self.layout = weight.pattern if isinstance(weight.pattern, Layout) else None
        self.compressed_type = weight.dtype if isinstance(weight, TwoFour) else None
        if isinstance(weight, TwoFour):
            self.register_buffer("weight", weight.values)
        else:
            self.weight = nn.Parameter(weight.values.detach())
        self.bias = None if bias is None else nn.Parameter(bias.detach())

    @classmethod
    def from_dense(
        cls,
        dense: nn.Linear,
        *,
        block: int | None = None,
        density: float | None = None,
        layout: Layout | None = None,
        two_four: bool = False,
    ) -> SparseLinear:
        """Prunes a copy of a layer: to blocks, to 2:4, or to both.

        With `block` it keeps the blocks that are not zero, or with `density` too that share of each
        block row by norm. With `layout` it keeps that layout's blocks.
        """
        if block is not None and layout is not None:
            raise Error("block and layout are both given; a layout has its own block")
        if block is None and density is not None:
            raise Error("density is given without block")
        if block is None and layout is None and not two_four:
            raise Error("nothing says how to prune; give block, layout or two_four")
        weight = dense.weight.detach()
        if block is not None:
            layout = Layout.from_values(weight, block, density)
        kept = pack(weight, layout) if layout else weight
        bias = None if dense.bias is None else dense.bias.clone()
        layer = cls(compress(kept) if two_four else kept, bias)
        for name, parameter in layer.named_parameters():
            parameter.requires_grad_(getattr(dense, name).requires_grad)
        layer.train(dense.training)
        return layer

    def matrix(self) -> Sparse | TwoFour:
        if self.compressed_type is not None:
            extents = self.out_features, self.in_features
            return TwoFour(self.weight, self.compressed_type, extents, self.layout)
        assert self.layout is not None
        return Sparse(self.weight, self.layout)

    def dense_weight(self) -> Tensor:
        """W, with zeros for what was pruned."""
        matrix = self.matrix()
        plain = decompress(matrix) if isinstance(matrix, TwoFour) else matrix
        return unpack(plain) if isinstance(plain, Sparse) else plain

    def forward(self, x: Tensor) -> Tensor:
        return linear(x, self.matrix(), self.bias)

    def extra_repr(self) -> str:
        features = f"in_features={self.in_features}, out_features={self.out_features}"
        return f"{features}, layout={self.layout}, two_four={self.compressed_type is not None}"

    def _format(self) -> list[int]:
        """What gives the weight's bytes their meaning. Both enumerations are fixed for good."""
        kind = [lib.BSK_FORMAT_BLOCKS, lib.BSK_NO_TYPE]
        if self.compressed_type is not None:
            kind = [lib.BSK_FORMAT_2_4_V1, element_type(self.compressed_type)]
        block = self.layout.block[1] if self.layout else 0
        return [*kind, self.out_features, self.in_features, block]

    # These two are no buffers: something that wrote a buffer would leave the layout behind.
    def _save_to_state_dict(self, state: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        super()._save_to_state_dict(state, prefix, keep_vars)
        state[prefix + "format"] = torch.tensor(self._format(), device="cpu")
        if self.layout:
            state[prefix + "mask"] = self.layout.to_mask()

    def _load_from_state_dict(
        self,
        state: dict[str, Any],
        prefix: str,
        metadata: dict[str, Any],
        strict: bool,
        missing: list[str],
        unexpected: list[str],
        errors: list[str],
    ) -> None:
        stored_format, mask = (state.pop(prefix + name, None) for name in ("format", "mask"))
        weight = state.get(prefix + "weight")
        if weight is not None:
            try:
                self._take_pattern(stored_format, mask, weight)
            except Error as error:
                errors.append(f"{prefix}weight: {error}")
                return
        super()._load_from_state_dict(state, prefix, metadata, strict, missing, unexpected, errors)

    def _take_pattern(self, stored: Tensor | None, mask: Tensor | None, weight: Tensor) -> None:
        if stored is None or stored.tolist() != self._format():
            raise Error(
                f"its format is {None if stored is None else stored.tolist()}, but this layer's is "
                f"{self._format()} (format, type, out_features, in_features, block)"
            )
        if not self.layout:
            return
        if mask is None:
            raise Error("its mask is missing")
        layout = Layout.from_mask(mask, self.layout.block, self.layout.shape)
        shape = Array.holding(layout.shape, weight.dtype, self._storage(layout)).shape
        if weight.shape != shape:
            raise Error(f"it has the shape {tuple(weight.shape)}, but its mask needs {shape}")
        self.layout = layout
        if self.weight.shape != shape:
            # The parameter stays, since an optimizer may hold it. While an old graph lives,
            # autograd expects gradients of the old shape, and only a change of type resets that.
            resized = self.weight.new_empty(shape)
            self.weight.grad = None
            self.weight.data = resized.new_empty(0, dtype=torch.complex64)
            self.weight.data = resized

    def _storage(self, layout: Layout) -> str:
        return " ".join([layout.name, *self.matrix().storage.split()[1:]])
