"""The keys and values of the words that a Transformer has written."""

import torch

from onmt_postens.decoder.layout import Rows, take

#: There is room for so many steps. Then the entries that are no one's ancestors are dropped.
_ROOM_STEPS = 6


class RowPast:
    """Each hypothesis has a copy of its own. Among many, most of a line's entries would be others'."""

    def __init__(self, like: torch.Tensor, layers: int) -> None:
        members, lines, heads, _, width = like.shape
        #: For each layer, keys and values: [members, rows, heads, room, width of a head].
        self._layers = [[like.new_zeros(members, lines, heads, 0, width)] * 2 for _ in range(layers)]

    def start_step(self, rows: Rows, step: int) -> tuple[torch.Tensor, torch.Tensor]:
        self._parents, self._step = rows.parents, step
        distances = torch.arange(-step, 1, device=rows.parents.device)[None, None, None]
        return self._layers[0][0].new_zeros(1), distances

    def grouped(self, rows: torch.Tensor) -> torch.Tensor:
        return rows[:, :, None]

    def ungrouped(self, groups: torch.Tensor) -> torch.Tensor:
        return groups[:, :, 0]

    def extended(self, layer: int, new: torch.Tensor) -> list[torch.Tensor]:
        for kind, old in enumerate(self._layers[layer]):
            if old.size(3) == self._step:
                old = torch.nn.functional.pad(old, (0, 0, 0, _ROOM_STEPS))
            own = self._layers[layer][kind] = take(old.flatten(2), self._parents).unflatten(2, old.shape[2:])
            own[..., self._step, :] = new[kind, ..., 0, :]
        return [each[..., : self._step + 1, :] for each in self._layers[layer]]

    def keep_lines(self, places: torch.Tensor) -> None:
        """It holds rows, not lines."""


class LinePast:
    """Each line keeps one entry for each of its hypotheses' words, and a hypothesis attends to its ancestors.

    So nothing is copied when the beam is reordered, and siblings are read together.
    """

    def __init__(self, like: torch.Tensor, layers: int) -> None:
        """`like` is [members, lines, heads, any number, width of a head]."""
        members, lines, heads, _, width = like.shape
        #: For each layer, keys and values: [2, members, lines, heads, room, width of a head].
        self._layers = [like.new_zeros(2, members, lines, heads, 1, width) for _ in range(layers)]
        #: [searches, rows, entries]: 0 at an ancestor, and else -inf.
        self._ancestors = like.new_zeros(1, lines, 0)
        #: [lines, entries]: the step that wrote each.
        self._steps = torch.zeros(lines, 0, dtype=torch.long, device=like.device)

    def start_step(self, rows: Rows, step: int) -> tuple[torch.Tensor, torch.Tensor]:
        """Gives each place of a line an entry.

        Returns the mask, [searches, lines, 1, places, entries], and each entry's distance from the new ones.
        """
        self.grouped, self.ungrouped = rows.by_line, rows.by_row
        inherited = rows.by_line(take(self._ancestors.expand(len(rows.parents), -1, -1), rows.parents))
        _, lines, places, entries = inherited.shape
        if entries + places > self._layers[0].size(4):
            inherited = self._make_room(inherited)
        itself = torch.eye(places, dtype=inherited.dtype, device=inherited.device).log_()
        mask = torch.cat([inherited, itself.expand(*inherited.shape[:3], -1)], 3)
        self._ancestors = rows.by_row(mask)
        self._steps = torch.cat([self._steps, self._steps.new_full([lines, places], step)], 1)
        return mask[:, :, None], (self._steps - step)[:, None, None]

    def extended(self, layer: int, new: torch.Tensor) -> torch.Tensor:
        """All of a layer's entries, with this step's last."""
        entries = self._layers[layer][..., : self._steps.size(1), :]
        entries[..., -new.size(4) :, :] = new
        return entries

    def keep_lines(self, places: torch.Tensor) -> None:
        self._steps = self._steps.index_select(0, places)
        for layer, memory in enumerate(self._layers):
            self._layers[layer] = memory.index_select(2, places)

    def _make_room(self, inherited: torch.Tensor) -> torch.Tensor:
        """Returns the mask over the entries that are left. It waits for the device."""
        is_idle = inherited.isinf().all(2).all(0)
        kept = is_idle.byte().argsort(dim=1, stable=True)[:, : int((~is_idle).sum(1).max())]
        self._steps = self._steps.gather(1, kept)
        # The new room is filled with copies of entry 0, so that one pass does it all.
        sources = torch.nn.functional.pad(kept, (0, _ROOM_STEPS * inherited.size(2)))
        *outer, room, width = self._layers[0].shape
        starts = room * torch.arange(self._layers[0][..., 0, 0].numel(), device=kept.device).view(*outer, 1)
        positions = (starts + sources[:, None]).ravel()
        for layer, memory in enumerate(self._layers):
            self._layers[layer] = memory.view(-1, width).index_select(0, positions).view(*outer, -1, width)
        return inherited.gather(3, kept[:, None].expand(*inherited.shape[:3], -1))
