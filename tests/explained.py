"""A selector that gives reasons, for the tests of what shows them."""

import dataclasses

import numpy as np

from onmt_postens.selection.selector import Selector


class Longest(Selector):
    """The most characters win. The winner's own text is a cause, and its length makes up the rest."""

    def __init__(self):
        super().__init__("Learned")

    def score(self, batch):
        return np.array([float(len(text)) for text in batch.texts])

    def selections(self, batch):
        pairs = zip(super().selections(batch), batch.spans(), strict=True)
        return [_explained(selection, batch.texts[start:stop]) for selection, (start, stop) in pairs]


def _explained(selection, texts):
    others = [place for place, text in enumerate(texts) if text != selection.text]
    if not others:
        return selection
    rival = max(others, key=lambda place: len(texts[place]))
    lead = len(selection.text) - len(texts[rival])
    reasons = (("length", lead + 1 / 3), (f'has "{selection.text}"', -1 / 3))
    return dataclasses.replace(selection, runner_up=rival, reasons=reasons)
