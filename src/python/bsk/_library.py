"""The C library: its errors, types, structs and contexts."""

import functools
from typing import Any

import torch

from ._c import ffi, lib

__all__ = ["Error", "check", "choice", "context", "create", "element_type", "ffi", "lib", "struct"]

_TYPES = {
    torch.float16: lib.BSK_F16,
    torch.bfloat16: lib.BSK_BF16,
    torch.float32: lib.BSK_F32,
    torch.float64: lib.BSK_F64,
    torch.float8_e4m3fn: lib.BSK_F8_E4M3,
    torch.float8_e5m2: lib.BSK_F8_E5M2,
    torch.bool: lib.BSK_U8,
    torch.uint8: lib.BSK_U8,
    torch.int8: lib.BSK_I8,
    torch.int16: lib.BSK_I16,
    torch.int32: lib.BSK_I32,
    torch.int64: lib.BSK_I64,
}


class Error(RuntimeError):
    """A refused or failed call. The message names the argument, its value and the rule."""


def check(status: int) -> None:
    if status:
        raise Error(ffi.string(lib.bsk_error_message()).decode())


def element_type(dtype: torch.dtype) -> Any:
    if dtype not in _TYPES:
        raise Error(f"a tensor is {dtype}, which bsk has no type for")
    return _TYPES[dtype]


def choice(name: str, value: str, allowed: tuple[str, ...]) -> Any:
    """The enumerator BSK_<NAME>_<VALUE>."""
    if value not in allowed:
        raise Error(f"{name} is {value!r}; it must be one of {', '.join(allowed)}")
    return getattr(lib, f"BSK_{name}_{value}".upper())


def struct(ctype: Any, fields: dict[str, Any]) -> Any:
    """A pointer to a new parameter struct, with its size filled in."""
    pointer = ffi.new(ctype, fields)
    pointer.size = ffi.sizeof(pointer[0])
    return pointer


def create(function: Any, destroy: Any, *args: Any) -> Any:
    """Calls a function whose last parameter receives an object, and ties that to the result."""
    made = ffi.new(ffi.typeof(function).args[-1])
    check(function(*args, made))
    return ffi.gc(made[0], destroy)


@functools.cache
def context(device: torch.device) -> Any:
    # Tables do not come from PyTorch's allocator: during a capture it would hand out memory that
    # the graph's earlier kernels write at every replay.
    backend = choice("backend", device.type, ("cpu", "cuda"))
    params = struct("bsk_context_params *", {"backend": backend, "device": device.index or 0})
    return create(lib.bsk_context_create, lib.bsk_context_destroy, params)
