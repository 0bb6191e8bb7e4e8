"""The runtime ensembles' arithmetic (the paper's section 2.2)."""

import math
from collections.abc import Iterable, Sequence

import torch

from onmt_postens.errors import UnusableMember


def combine(rule: str, log_probs: Iterable[torch.Tensor], shares: Sequence[float] = ()) -> torch.Tensor:
    """Joins the members' next-word log-probabilities, holding only two of them at a time.

    EnsSum is the log of the mean probability. EnsMul is the mean log-probability, not renormalised (Eq. 3).
    `shares`, which sum to 1, weigh those means. The tensors are overwritten.
    """
    members = iter(log_probs)
    if shares:
        pairs = zip(members, shares, strict=True)
        members = (
            each.add_(math.log(share)) if rule == "EnsSum" else each.mul_(share) for each, share in pairs
        )
    total, count = next(members), 1
    for member in members:
        count += 1
        if rule == "EnsSum":
            torch.logaddexp(total, member, out=total)
        else:
            total += member
    if shares:
        return total
    return total.sub_(math.log(count)) if rule == "EnsSum" else total.div_(count)


def require_numbers(log_probs: torch.Tensor) -> None:
    """One word's column is enough, since a softmax spreads any NaN over its row."""
    if log_probs.isnan().any():
        raise UnusableMember("its probabilities are not numbers (NaN): the training that made it diverged.")
