"""Reads a checkpoint's pickle without running anything that it holds.

A few plain containers are built for real. The classes that older releases pickled whole, such as
vocabularies and optimisers, become stand-ins that only keep their attributes. Any other name is refused.
"""

import argparse
import builtins
import collections
import pickle
from typing import IO, Any, NamedTuple

from onmt_postens.checkpoints.refusals import would_call
from onmt_postens.checkpoints.tensors import BFLOAT16, Storage, StoredTensor

_NUMBER_TYPES = {
    "Float": "<f4",
    "Double": "<f8",
    "Half": "<f2",
    "BFloat16": BFLOAT16,
    "Long": "<i8",
    "Int": "<i4",
    "Short": "<i2",
    "Char": "i1",
    "Byte": "u1",
    "Bool": "?",
}
#: Their objects are pickled as attributes alone, so a pickle that calls one of their names is refused.
_STORED_PACKAGES = ("onmt.", "torchtext.", "torch.optim.", "apex.")
#: What those objects hold, and pickle rebuilds by a call. No model needs it. Torch pickles `str` and
#: `int` under their names in Python 2.
_UNUSED_VALUES = frozenset(
    """functools.partial builtins.getattr builtins.str builtins.unicode builtins.int builtins.long
    _codecs.encode torch.device torch.float16 torch.float32 torch.float64 torch.int32 torch.int64 torch.uint8
    torch.autograd.variable.Variable torch.nn.parameter.Parameter numpy.dtype numpy.core.multiarray.scalar
    numpy._core.multiarray.scalar""".split()
)


class StandIn:
    """An object of a class that is never imported. It has the attributes that were stored, and no code."""

    #: What was stored in place of a dict of attributes.
    state: Any = None

    def __init__(self, *_: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        vars(self).update(state if isinstance(state, dict) else {"state": state})


class _StorageView(NamedTuple):
    storage: Storage
    offset: int


def stored_tensor(value: Any) -> StoredTensor:
    """A weight of the pickle. The oldest torch pickled a tensor as an object with a state."""
    tensor = _rebuild_tensor(*value.state) if isinstance(value, StandIn) else value
    if not isinstance(tensor, StoredTensor):
        raise TypeError("a weight is no tensor")
    return tensor


def _rebuild_tensor(view: Any, offset: int, shape: Any, strides: Any, *_: Any) -> StoredTensor:
    if not isinstance(view, _StorageView):
        raise TypeError("a tensor has no data")
    return StoredTensor(view.storage, view.offset + offset, tuple(shape), tuple(strides))


class CheckpointUnpickler(pickle.Unpickler):
    """The `place` of each storage is its key, which the file's format turns into a place."""

    def __init__(self, file: IO[bytes], path: str) -> None:
        # Python 2 pickled words as bytes, which OpenNMT-py read from UTF-8 files.
        super().__init__(file, encoding="utf-8", errors="replace")
        self._path = path
        self.storages: dict[str, Storage] = {}
        #: The names that were not given the real thing.
        self.stand_ins: list[str] = []

    def find_class(self, module: str, name: str) -> Any:
        # Classes and functions are made anew each time, since a pickle can set attributes on them.
        module = module.replace("__builtin__", "builtins")
        if module in ("torch", "torch.cuda"):
            if name.endswith("Storage") and name.removesuffix("Storage") in _NUMBER_TYPES:
                return _NUMBER_TYPES[name.removesuffix("Storage")]
            if name.endswith("Tensor") and name.removesuffix("Tensor") in _NUMBER_TYPES:
                return type(name, (StandIn,), {})
        match module, name:
            case "argparse", "Namespace":
                return type(name, (argparse.Namespace,), {})
            case "collections", "OrderedDict" | "defaultdict":
                return getattr(collections, name)
            case "collections", "Counter":
                return dict
            case "builtins", "set" | "frozenset" | "dict" | "list":
                return getattr(builtins, name)
            case "torch", "Size":
                return tuple
            case "torch._utils", "_rebuild_tensor" | "_rebuild_tensor_v2":
                return lambda *record: _rebuild_tensor(*record)
            case "torch._utils", "_rebuild_parameter":
                return lambda tensor, *_: tensor
        full_name = f"{module}.{name}"
        self.stand_ins.append(full_name)
        if full_name in _UNUSED_VALUES:
            return type(name, (StandIn,), {})

        def refuse_call(*_: Any) -> None:
            raise would_call(self._path, full_name)

        if "." in name or not full_name.startswith(_STORED_PACKAGES):
            refuse_call()
        return type(name, (StandIn,), {"__init__": refuse_call})

    def persistent_load(self, record: Any) -> _StorageView:
        _, dtype, key, _device, size, *view = record
        if dtype not in _NUMBER_TYPES.values():
            raise ValueError("a tensor has an unknown type")
        storage = self.storages.setdefault(str(key), Storage(self._path, str(key), dtype, int(size)))
        # Before torch 0.4.1 a storage could be a part of another: (its key, its offset, its size).
        return _StorageView(storage, int(view[0][1]) if view and view[0] else 0)
