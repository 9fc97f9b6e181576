"""Registers operators with torch.library: their kernels, fake kernels, autograd and autocast."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from operator import itemgetter
from types import NoneType, SimpleNamespace
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch._C import (
    _dispatch_keys,
    _dispatch_tls_local_exclude_set,
    _dispatch_tls_local_include_set,
    _is_torch_function_mode_enabled,
)
from torch._C._autograd import _profiler_enabled
from torch.autograd import forward_ad
from torch.compiler import is_dynamo_compiling

from ._array import DENSE, compression_of, layout_of
from ._chain import ChainLauncher
from ._launch import Call, Launcher
from ._layout import Layout
from ._library import Error

Gradients = dict[str, Tensor | None]
Formula = Callable[..., Gradients]
Step = Callable[["Operator"], Callable[..., Any]]

_LIBRARY = torch.library.Library("bsk", "DEF")
_KINDS = {
    "Array": "Tensor",
    "Tensor": "Tensor",
    "bool": "bool",
    "float": "float",
    "int": "SymInt",
    "str": "str",
    "torch.dtype": "ScalarType",
}
# What the dispatcher hands to a kernel as it is. It converts or refuses anything else.
_EXACT_TYPES: dict[str, tuple[type, ...]] = {
    "Tensor": (Tensor, torch.nn.Parameter),
    "bool": (bool,),
    "float": (float,),
    "SymInt": (int,),
    "str": (str,),
    "ScalarType": (torch.dtype,),
}
_WIDE_FLOATS = (torch.float16, torch.bfloat16, torch.float32)

# A traced graph holds only the names of its layouts, and may run for as long as the process does.
_traced: set[Layout | None] = set()


class _Form(NamedTuple):
    shape: torch.Size
    dtype: torch.dtype


def _kinds(function: Callable[..., Any]) -> dict[str, str]:
    """Each parameter's type in a schema."""
    kinds = {}
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind != parameter.KEYWORD_ONLY:
            base, optional, _ = parameter.annotation.partition(" | None")
            kinds[name] = _KINDS[base] + "?" * bool(optional)
    return kinds


class Operator:
    """The operator torch.ops.bsk.<name>.

    `results` names what it returns, with "?" after what may be None. Autocast converts the
    arguments in `casts`. The backward pass sees the tensors in `unsaved` by shape and type alone.
    `lean` runs in place of `launcher` in eager calls that no backward pass will follow.
    """

    def __init__(
        self,
        name: str,
        kinds: dict[str, str],
        launcher: Launcher,
        lean: Launcher,
        results: str,
        casts: str,
        unsaved: str,
    ) -> None:
        self.name, self.launcher, self.run, self.run_lean = name, launcher, launcher.run, lean.run
        self.arguments, self.kinds = list(kinds), list(kinds.values())
        self.tensors = [i for i, kind in enumerate(kinds.values()) if kind.startswith("Tensor")]
        self.storages = [i for i, n in enumerate(kinds) if n.endswith(("storage", "layout"))]
        self.casts = [self.arguments.index(n) for n in casts.split()]
        self.formula: Formula | None = None

        parameters = ", ".join(f"{kind} {n}" for n, kind in kinds.items())
        returns = ", ".join("Tensor?" if "?" in n else "Tensor" for n in results.split())
        _LIBRARY.define(f"{name}({parameters}) -> ({returns})", tags=torch.Tag.pt2_compliant_tag)
        self.op = getattr(torch.ops.bsk, name).default
        self.function = _function_of(self, results.replace("?", "").split(), unsaved.split())
        # Function.apply only adds care for torch.func, at the cost of a whole launch.
        self.record = super(torch.autograd.Function, self.function).apply  # type: ignore[misc]
        torch.library.register_fake(self.op, self._trace, lib=_LIBRARY)
        # torch.library.register_autograd takes time quadratic in the number of arguments: for
        # attention, several times what a whole call may cost.
        _LIBRARY.impl(name, self._differentiate, "Autograd", with_keyset=True)
        for device in ("CPU", "CUDA"):
            _LIBRARY.impl(name, self.run, device)
            if self.casts:
                _LIBRARY.impl(name, self._autocast, f"Autocast{device}")

    def __call__(self, *args: Any) -> Any:
        """Calls the operator, past the dispatcher if that would only convert the arguments."""
        if (
            is_dynamo_compiling()
            or _is_torch_function_mode_enabled()
            or _profiler_enabled()
            or forward_ad._current_level >= 0
            or not (tensors := _exact_tensors(self, *map(type, args)))
        ):
            return self.op(*args)
        keys, wanted = _dispatch_tls_local_include_set().raw_repr(), []
        for i in tensors:
            keys |= _dispatch_keys(args[i]).raw_repr()
            if args[i].requires_grad:
                wanted.append(i)
        is_direct, has_autograd = _way_of(keys, _dispatch_tls_local_exclude_set().raw_repr())
        if not is_direct:
            return self.op(*args)
        if wanted and has_autograd and torch.is_grad_enabled():
            return self.record((self.run, args, wanted), *[args[i] for i in wanted])
        return self.run_lean(*args)

    def backward(self, formula: Formula) -> Formula:
        """Registers formula(call, *result gradients), which gives gradients by argument name.

        `call` has the arguments and the results by name, and in `needs` the gradients wanted.
        """
        self.formula = formula
        return formula

    def _trace(self, *args: Any) -> Any:
        _traced.update(layout_of(args[i]) for i in self.storages)
        return self.launcher.fake(*args)

    def _autocast(self, *args: Any) -> Any:
        device = args[0].device.type
        # A compressed matrix cannot change its type, so the others follow it.
        fixed = [c[0] for i in self.storages if (c := compression_of(args[i]))]
        dtype = fixed[0] if fixed else torch.get_autocast_dtype(device)
        converted = list(args)
        for i in self.casts:
            if args[i] is not None and args[i].dtype in _WIDE_FLOATS and dtype in _WIDE_FLOATS:
                converted[i] = args[i].to(dtype)
        with torch.autocast(device, enabled=False):
            return self.op(*converted)

    def _differentiate(self, keys: torch.DispatchKeySet, *args: Any) -> Any:
        if forward_ad._current_level >= 0:  # or else tangents would be dropped without a word
            tensors = [args[i] for i in self.tensors if args[i] is not None]
            if any(forward_ad.unpack_dual(tensor).tangent is not None for tensor in tensors):
                raise Error(f"bsk::{self.name} has no forward-mode derivative")
        # Running the kernel here saves converting every argument twice more.
        is_last = _reaches_backend(keys.raw_repr())
        run = self.run if is_last else functools.partial(self._redispatch, keys)
        if torch.is_grad_enabled():
            wanted = [i for i in self.tensors if (t := args[i]) is not None and t.requires_grad]
            if wanted:
                return self.function.apply((run, args, wanted), *[args[i] for i in wanted])
        return run(*args)

    def _redispatch(self, keys: torch.DispatchKeySet, *args: Any) -> Any:
        with torch._C._AutoDispatchBelowAutograd():
            return self.op.redispatch(keys & torch._C._after_autograd_keyset, *args)


@functools.lru_cache(1024)
def _exact_tensors(operator: Operator, *types: type) -> list[int]:
    """The positions of the tensors, or none unless every argument has its parameter's own type."""
    for kind, given in zip(operator.kinds, types, strict=True):
        is_absent = given is NoneType and kind.endswith("?")
        if not is_absent and given not in _EXACT_TYPES[kind.rstrip("?")]:
            return []
    return [i for i in operator.tensors if types[i] is not NoneType]


@functools.cache
def _way_of(raw_keys: int, raw_excluded: int) -> tuple[bool, bool]:
    """Whether at most autograd lies between a call and its kernel, and whether autograd does."""
    key, from_raw = torch.DispatchKey, torch.DispatchKeySet.from_raw_repr
    keys = from_raw(raw_keys) - from_raw(raw_excluded)
    has_autograd = keys.has(key.AutogradCPU) or keys.has(key.AutogradCUDA)
    for passed in key.AutogradCPU, key.AutogradCUDA, key.ADInplaceOrView, key.BackendSelect:
        keys = keys.remove(passed)
    return keys.highestPriorityTypeId() in (key.CPU, key.CUDA), has_autograd


@functools.cache
def _reaches_backend(raw_keys: int) -> bool:
    """Whether nothing, such as tracing or a tensor subclass, lies between autograd and a kernel."""
    keys = torch.DispatchKeySet.from_raw_repr(raw_keys) & torch._C._after_autograd_keyset
    return keys.highestPriorityTypeId() in (torch.DispatchKey.CPU, torch.DispatchKey.CUDA)


def _fit(gradient: Tensor, shape: torch.Size) -> Tensor:
    """Sums over the batch that an argument was broadcast to."""
    if gradient.shape == shape:
        return gradient
    return gradient.reshape(shape) if gradient.ndim < len(shape) else gradient.sum_to_size(shape)


def _function_of(operator: Operator, results: list[str], unsaved: list[str]) -> Any:
    names = operator.arguments + results
    constants = [i for i in range(len(operator.arguments)) if i not in operator.tensors]
    described = [names.index(name) for name in unsaved]
    saved = [i for i in range(len(names)) if i not in constants + described]
    pick_saved, pick_constants = _picker(saved), _picker(constants)

    def forward(ctx: Any, call: tuple[Any, tuple[Any, ...], list[int]], *_: Tensor) -> Any:
        run, args, wanted = call
        result = run(*args)
        values = args + result if len(results) > 1 else (*args, result)
        forms = [None if (t := values[i]) is None else (t.shape, t.dtype) for i in described]
        # Holding the layouts keeps their names valid.
        layouts = [layout_of(args[i]) for i in operator.storages if args[i] != DENSE]
        ctx.kept = wanted, pick_constants(args), forms, layouts
        ctx.save_for_backward(*pick_saved(values))
        ctx.set_materialize_grads(False)
        return result

    def backward(ctx: Any, first: Tensor | None, *others: Tensor | None) -> Any:
        if not operator.formula:
            raise Error(f"bsk::{operator.name} has no gradient")
        wanted, given, forms, _ = ctx.kept
        values = *ctx.saved_tensors, *given, *(form and _Form(*form) for form in forms)
        order = (names[i] for i in saved + constants + described)
        call: dict[str, Any] = dict(zip(order, values, strict=True))
        if first is None:  # only a later result was used
            form = call[results[0]]
            first = call[names[0]].new_zeros(form.shape, dtype=form.dtype)
        needs = [names[i] for i in wanted]
        with torch.autocast(first.device.type, enabled=False):
            gradients = operator.formula(SimpleNamespace(needs={*needs}, **call), first, *others)
        if missing := [name for name in needs if name not in gradients]:
            raise Error(f"bsk::{operator.name} has no gradient for {', '.join(missing)}")
        return None, *(_fit(gradients[name], call[name].shape) for name in needs)

    methods = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    return type(f"bsk_{operator.name}_", (torch.autograd.Function,), methods)


def _picker(positions: list[int]) -> Callable[[tuple[Any, ...]], tuple[Any, ...]]:
    if len(positions) > 1:
        return itemgetter(*positions)
    return lambda values: tuple(values[i] for i in positions)


def operator(
    results: str, casts: str = "", unsaved: str = ""
) -> Callable[[Callable[..., Call]], Operator]:
    """Makes an operator of a function that describes one run of the library."""

    def define(describe: Callable[..., Call]) -> Operator:
        name, kinds = describe.__name__.lstrip("_"), _kinds(describe)
        launcher = Launcher(describe, kinds)
        return Operator(name, kinds, launcher, launcher, results, casts, unsaved)

    return define


def composite(
    results: str, casts: str = "", unsaved: str = ""
) -> Callable[[Callable[..., Any]], Operator]:
    """Makes an operator of a function that runs others, as chain.step(operator)(*arguments).

    It runs once for a set of shapes, with Arrays for tensors. A tuple among its results is for the
    backward pass: it becomes one flat tensor, which a call without gradients may leave out.
    """

    def define(steps: Callable[..., Any]) -> Operator:
        name, kinds = steps.__name__.lstrip("_"), _kinds(steps)
        whole, lean = (ChainLauncher(steps, kinds, keeps) for keeps in (True, False))
        return Operator(name, kinds, whole, lean, results, casts, unsaved)

    return define


def at_once(operator: Operator) -> Callable[..., Any]:
    """Stands for Chain.step, in code that also runs outside a composite operator."""
    return operator
