"""`--device`, of the commands that use only one."""

from onmt_postens.decoder.devices import parse_devices, require_device
from onmt_postens.errors import UsageError


def one_device(text: str) -> str:
    """As torch spells it. Raises InputError unless this machine has it."""
    try:
        (device,) = parse_devices([text])
    except ValueError:
        raise UsageError(f"--device: expected cpu or one GPU's number, found {text!r}") from None
    require_device(device)
    return device
