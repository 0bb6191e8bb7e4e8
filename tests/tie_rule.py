"""The tie rule, written out for plain texts with equal votes."""

import itertools
import math
import re


def best_place(texts, scores):
    filled = [place for place, text in enumerate(texts) if text.strip()] or range(len(texts))
    best = max(scores[place] for place in filled)
    tied = [place for place in filled if scores[place] >= best - 1e-9]

    def copies(place, spelling):
        return sum(spelling(texts[other]) == spelling(texts[place]) for other in tied)

    def loose(text):
        return " ".join(text.casefold().split()).rstrip(" .!")

    def pairs(text):
        return set(itertools.pairwise(["", *re.findall(r"\w+|\S", text.casefold()), ""]))

    def shared_pairs(place):
        own = pairs(texts[place])
        return round(sum(len(own & each) / math.sqrt(len(own) * len(each)) for each in map(pairs, texts)), 9)

    return max(tied, key=lambda place: (copies(place, loose), copies(place, str.strip), shared_pairs(place)))
