"""Chooses between our LSTM decoder and the patched translator."""

from onmt_postens.decoding.member import Member, MemberSpec
from onmt_postens.decoding.resources import require_device


def build_checkpoint_member(spec: MemberSpec, device: str) -> Member:
    require_device(device)
    from onmt_postens.host.member import HostMember

    return HostMember(spec, device)
