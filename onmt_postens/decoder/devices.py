"""The devices that a user names."""

import re
from collections.abc import Iterable
from importlib.util import find_spec

from onmt_postens.errors import InputError
from onmt_postens.installation import DECODE_EXTRA


def parse_devices(names: Iterable[str | int]) -> tuple[str, ...]:
    """`0`, `cuda:0`, `cuda` and `cpu`, apart or joined by commas, as torch spells them."""
    devices = []
    for name in ",".join(map(str, names)).lower().replace(",", " ").split():
        number = re.fullmatch(r"(?:cuda:)?(\d+)|cuda", name)
        if not number and name != "cpu":
            raise InputError(f"--devices: expected cpu, a GPU's number or cuda:N, found {name!r}.")
        devices.append(f"cuda:{int(number[1] or 0)}" if number else name)
    return tuple(devices) or ("cpu",)


def local_device(device: str) -> str:
    """The device if this machine has it, and else the CPU."""
    try:
        require_device(device)
    except InputError:
        return "cpu"
    return device


def require_device(device: str) -> None:
    """Raises InputError unless torch can use the device."""
    if device != "cpu":
        if not find_spec("torch"):
            raise InputError(f"{device} was asked for, but torch is not installed: {DECODE_EXTRA}")
        import torch

        count = torch.cuda.device_count()
        if int(device.removeprefix("cuda:")) >= count:
            raise InputError(
                f"{device} was asked for, but torch sees {count} GPUs. Run `onmt_postens doctor`."
            )
