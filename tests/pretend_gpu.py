"""A GPU for machines without one: real CPU storages, marked as a GPU's and held to torch's rules for CUDA.

It shows that code would run on a GPU, and how often it would wait for it. It says nothing of speed or memory.
Only the thread that enters `pretend_gpu()` sees it, and only torch's own calls: not CTranslate2's.
"""

import collections
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

CPU = torch.device("cpu")
MEMORY = 16 << 30

#: They hand a value to Python.
_READS = {"item", "tolist", "equal", "allclose", "is_nonzero", "__contains__", "__repr__", "__format__"}
_READS |= {"__bool__", "__int__", "__float__", "__index__"}
#: The result's shape depends on the values.
_SHAPED_BY_VALUES = {"nonzero", "argwhere", "masked_select", "unique", "unique_consecutive", "bincount"}
#: A tensor given to these in place of a number is read.
_TAKE_NUMBERS = {"arange", "zeros", "ones", "empty", "full", "new_zeros", "new_ones", "new_empty", "new_full"}
_TAKE_NUMBERS |= {"view", "reshape", "expand", "repeat", "narrow", "topk", "masked_fill", "masked_fill_"}
#: They pass over the device of all but their first argument.
_TAKE_SHAPES = {"view_as", "expand_as", "reshape_as", "is_same_size", "result_type"}
#: They deal with tensors or devices as objects, and compute nothing.
_BOOKKEEPING = {"device", "_parse_to", "_has_compatible_shallow_copy_type", "__set__", "backward"}
_RNNS = {"lstm", "gru", "rnn_tanh", "rnn_relu"}
_CUDNN = {*_RNNS, "conv1d", "conv2d"}


@contextmanager
def pretend_gpu(count=1):
    """Gives the GPU, whose `.waits` counts, and whose `.places` says which lines waited."""
    gpu = PretendGpu(count)
    card = SimpleNamespace(name="Pretend GPU", total_memory=MEMORY, major=8, minor=0)
    answers = {
        "is_available": True,
        "device_count": count,
        "get_device_name": card.name,
        "get_device_properties": card,
        "get_device_capability": (card.major, card.minor),
        "mem_get_info": (MEMORY, MEMORY),
        "max_memory_allocated": 0,
        "is_bf16_supported": True,
        "is_current_stream_capturing": False,
        **dict.fromkeys(("empty_cache", "reset_peak_memory_stats", "manual_seed", "manual_seed_all")),
    }
    with ExitStack() as stack:
        for name, answer in answers.items():
            stack.enter_context(patch.object(torch.cuda, name, lambda *_, answer=answer, **__: answer))
        for name in ("synchronize", "set_device", "current_device"):
            stack.enter_context(patch.object(torch.cuda, name, getattr(gpu, name)))
        # It would ask cuDNN for the weights' layout.
        stack.enter_context(patch.object(torch.nn.RNNBase, "flatten_parameters", lambda _: None))
        stack.enter_context(gpu)
        yield gpu


class _GpuTensor(torch.Tensor):
    """torch 2.2 shows a mode `tensor[indices]` only if one of the two is of a subclass."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    def __reduce_ex__(self, protocol):
        with torch._C.DisableTorchFunction():
            return self.detach().__reduce_ex__(protocol)

    def __deepcopy__(self, memo):
        return self.detach().clone()


class PretendGpu(TorchFunctionMode):
    def __init__(self, count):
        super().__init__()
        self._count, self._current = count, 0
        #: Times that the host stood still until the GPU had caught up.
        self.waits = 0
        self.places = collections.Counter()
        #: Calls that gave a tensor on a GPU, by that GPU and the tensor's type.
        self.work = collections.Counter()

    def synchronize(self, device=None):
        self._wait()

    def current_device(self):
        return self._current

    def set_device(self, device):
        self._current = self._named(device).index

    def __torch_function__(self, func, types, args=(), kwargs=None):
        name, kwargs = getattr(func, "__name__", ""), dict(kwargs or {})
        if name == "__get__":
            return _attribute(func, args[0])
        if name in _BOOKKEEPING:
            return func(*args, **kwargs)
        if name in ("to", "cpu", "cuda", "type_as"):
            return self._moved(name, args, kwargs)
        if name in ("tensor", "as_tensor", "asarray", "new_tensor"):
            return self._from_data(func, name, args, kwargs)
        if name == "pin_memory":
            _require(_device(args[0]) == CPU, "cannot pin a GPU's tensor: only CPU tensors can be pinned")
            return args[0].clone()
        kwargs.pop("pin_memory", None)
        tensors = _tensors((args, kwargs))
        if kwargs.get("device") is not None:
            device, kwargs["device"] = self._named(kwargs["device"]), CPU
            if device.type == "meta":
                kwargs["device"] = device
            self._count_waits(name, args, kwargs)
            return self._placed(_call(func, name, args, kwargs), device)
        if all(_device(each).type != "cuda" for each in tensors):
            return func(*args, **kwargs)
        return self._on_gpu(func, name, args, kwargs)

    def _on_gpu(self, func, name, args, kwargs):
        if name in ("numpy", "__array__"):
            raise TypeError(f"can't convert {_device(args[0])} device type tensor to numpy.")
        if name == "get_device":
            return _device(args[0]).index
        if name in ("__getitem__", "__setitem__"):
            self._check_indexing(*args)
            return self._placed(_call(func, name, args, kwargs), _device(args[0]))
        if name == "copy_":
            self._copy(_device(args[1]), _device(args[0]), kwargs.get("non_blocking") or any(args[2:]))
            return func(*args, **kwargs)
        if name in _TAKE_SHAPES:
            return self._placed(func(*args, **kwargs), _device(args[0]))
        self._count_waits(name, args, kwargs)
        if name in ("arange", "zeros", "ones", "empty", "full") and "out" not in kwargs:
            return func(*args, **kwargs)
        if name in ("_pack_padded_sequence", "_pad_packed_sequence"):
            _require(_device(args[1]) == CPU, "'lengths' argument should be a 1D CPU int64 tensor")
            values, lengths = func(*args, **kwargs)
            return self._placed(values, _device(args[0])), lengths
        device = _one_device(name, _check_rnn(args) if name in _RNNS else (args, kwargs))
        if name == "scaled_dot_product_attention":
            _check_attention(*args, **kwargs)
        if name in _CUDNN and torch.backends.cudnn.allow_tf32:
            args = _mapped(_as_tf32, args)
        return self._placed(_call(func, name, args, kwargs), device)

    def _count_waits(self, name, args, kwargs):
        on_gpu = [each for each in _tensors((args, kwargs)) if _device(each).type == "cuda"]
        if name in _READS or name in _SHAPED_BY_VALUES or (name == "where" and len(args) + len(kwargs) == 1):
            self._wait()
        elif name == "repeat_interleave" and kwargs.get("output_size") is None:
            self._wait(torch.is_tensor(kwargs.get("repeats", args[:2][-1])))
        elif name in _TAKE_NUMBERS:
            self._wait(sum(each.dim() == 0 for each in on_gpu))

    def _check_indexing(self, tensor, index, *value):
        """Follows python_variable_indexing.cpp and TensorAdvancedIndexing.cpp."""
        device, arrays = _device(tensor), []
        for part in index if isinstance(index, tuple) else (index,):
            if isinstance(part, slice) or (_is_scalar(part) and part.dtype != torch.bool):
                self._wait(sum(_device(each) != CPU for each in _tensors(part)))
            elif isinstance(part, list | tuple | range | np.ndarray):
                self._wait(sum(_device(each) != CPU for each in _tensors(part)))
                arrays.append(torch.as_tensor(part))
            elif torch.is_tensor(part):
                _require(
                    _device(part) in (CPU, device),
                    f"indices should be either on cpu or on the same device as the indexed tensor ({device})",
                )
                arrays.append(part)
        source = _device(value[0]) if value and torch.is_tensor(value[0]) else CPU
        fills = bool(value) and source == CPU and (_is_scalar(value[0]) or np.isscalar(value[0]))
        if not arrays:
            if value and not fills:
                self._copy(source, device)
            return
        if fills and len(arrays) == 1 and arrays[0].dtype == torch.bool and _device(arrays[0]) == device:
            return  # torch turns it into masked_fill_
        for array in arrays:
            self._wait(_device(array) != device or (array.dtype == torch.bool and device != CPU))
        if value and source != device:
            _require(fills or _is_scalar(value[0]), _mixed(source, device))
            self._wait()

    def _moved(self, name, args, kwargs):
        tensor, *rest = args
        source, copy = _device(tensor), kwargs.pop("copy", False)
        if name == "cpu":
            rest = [CPU]
        elif name == "cuda":
            named = kwargs.pop("device", rest[0] if rest else None)
            rest = ["cuda" if named is None else named]
        elif "device" in kwargs:
            rest = [kwargs.pop("device"), *rest]
        if rest and torch.is_tensor(rest[0]):
            rest[:1] = _device(rest[0]), rest[0].dtype
        elif rest and isinstance(rest[0], int):
            rest[0] = self._named(rest[0])
        named, dtype, non_blocking, layout = torch._C._nn._parse_to(*rest, **kwargs)
        target = source if named is None else self._named(named)
        self._copy(source, target, non_blocking)
        real = CPU if target.type == "cuda" else target
        layout = layout or torch.preserve_format
        moved = tensor.to(real, dtype or tensor.dtype, copy=copy or source != target, memory_format=layout)
        return self._placed(moved, target)

    def _from_data(self, func, name, args, kwargs):
        data = args[-1] if args else kwargs["data"]
        source = _device(data) if torch.is_tensor(data) else CPU
        named = kwargs.pop("device", None)
        default = _device(args[0]) if name == "new_tensor" else source
        target = default if named is None else self._named(named)
        kwargs.pop("pin_memory", None)
        if not torch.is_tensor(data):
            self._wait(sum(_device(each) != CPU for each in _tensors(data)))
        self._copy(source, target)
        made = func(*args, **kwargs, device=CPU if target.type == "cuda" else target)
        return self._placed(made if source == target else made.clone(), target)

    def _copy(self, source, target, non_blocking=False):
        self._wait({source.type, target.type} == {"cpu", "cuda"} and not non_blocking)

    def _named(self, device):
        device = torch.device("cuda", device) if isinstance(device, int) else torch.device(device)
        if device.type != "cuda":
            return torch.device(device.type)
        index = self._current if device.index is None else device.index
        _require(index < self._count, "CUDA error: invalid device ordinal")
        return torch.device("cuda", index)

    def _placed(self, result, device):
        if device.type == "cuda":
            for tensor in _tensors(result):
                _mark(tensor, device)
                self.work[str(device), tensor.dtype] += 1
        return result

    def _wait(self, times=1):
        if times:
            self.waits += times
            frame = sys._getframe()
            while (
                frame.f_globals.get("__name__", "").split(".")[0] == "torch" or frame.f_globals is globals()
            ):
                frame = frame.f_back
            self.places[f"{Path(frame.f_code.co_filename).name}:{frame.f_lineno}"] += times


def _mark(tensor, device):
    _bearer(tensor).pretend_device = device
    if type(tensor) is torch.Tensor:
        tensor.__class__ = _GpuTensor


def _device(tensor):
    return getattr(_bearer(tensor), "pretend_device", tensor.device)


def _bearer(tensor):
    """The storage if there is one, so that views, `.data` and parameters share their tensor's mark."""
    return tensor.untyped_storage() if tensor.layout == torch.strided else tensor


def _attribute(getter, tensor):
    name, device = getter.__self__.__name__, _device(tensor)
    if device.type != "cuda":
        return getter(tensor)
    answers = {"device": device, "is_cuda": True, "is_cpu": False}
    value = answers[name] if name in answers else getter(tensor)
    if torch.is_tensor(value):  # autograd makes gradients out of our sight
        _mark(value, device)
    return value


def _one_device(name, arguments):
    """Only a CPU's single number may join a GPU's tensors, and not as the place for the result."""
    tensors = _tensors(arguments)
    strict = name in ("cat", "stack", "index_select", "gather", "embedding")
    devices = {_device(each) for each in tensors if strict or each.dim() or _device(each) != CPU}
    if name.endswith("_") and (not name.endswith("__") or name in ("__iadd__", "__isub__", "__imul__")):
        devices.add(_device(tensors[0]))
    _require(len(devices) == 1, f"{_mixed(*devices)} (in {name})")
    return devices.pop()


def _check_rnn(args):
    """Gives the arguments that must share a device: all but a packed sequence's batch sizes."""
    if torch.is_tensor(args[1]) and args[1].dtype == torch.int64:
        _require(_device(args[1]) == CPU, "batch_sizes tensor should be on CPU")
        args = (args[0], *args[2:])
    _require(all(state.is_contiguous() for state in _tensors(args[1])), "rnn: hx is not contiguous")
    return args


def _check_attention(query, key, value, attn_mask=None, dropout_p=0.0, is_causal=False, **_):
    _require(attn_mask is None or not is_causal, "Explicit attn_mask should not be set when is_causal=True")


def _as_tf32(tensor):
    """Ten bits of mantissa, which is what cuDNN multiplies with unless it is told not to."""
    if tensor.dtype != torch.float32:
        return tensor
    exact = tensor.detach()
    return tensor + (((exact.view(torch.int32) + 0x1000) & ~0x1FFF).view(torch.float32) - exact)


def _call(func, name, args, kwargs):
    """Where the CPU has no kernel for half precision, this computes in float32 and rounds."""
    try:
        return func(*args, **kwargs)
    except RuntimeError as error:
        if "not implemented for 'Half'" not in str(error):
            raise
    target = kwargs.pop("out", args[0] if name.endswith("_") and not name.endswith("__") else None)
    half = torch.float16
    args, kwargs = _mapped(lambda each: each.float() if each.dtype == half else each, (args, kwargs))
    result = func(*args, **(kwargs | {"dtype": torch.float32} if kwargs.get("dtype") == half else kwargs))
    if target is None:
        return _mapped(lambda each: each.half() if each.dtype == torch.float32 else each, result)
    for place, value in zip(_tensors(target), _tensors(result), strict=True):
        place.resize_(value.shape).copy_(value) if place.shape != value.shape else place.copy_(value)
    return target


def _tensors(value):
    if isinstance(value, torch.Tensor):
        return [value]
    if isinstance(value, slice):
        value = (value.start, value.stop, value.step)
    elif isinstance(value, dict):
        value = value.values()
    elif not isinstance(value, list | tuple):
        return []
    return [tensor for each in value for tensor in _tensors(each)]


def _mapped(change, value):
    if isinstance(value, dict):
        return {key: _mapped(change, each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return type(value)([_mapped(change, each) for each in value])
    return change(value) if torch.is_tensor(value) else value


def _is_scalar(value):
    return torch.is_tensor(value) and value.dim() == 0


def _mixed(*devices):
    return (
        f"Expected all tensors to be on the same device, but found {' and '.join(sorted(map(str, devices)))}"
    )


def _require(condition, message):
    if not condition:
        raise RuntimeError(message)
