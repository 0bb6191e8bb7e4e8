"""Draw the paper's Figure 2 and Figure 3."""

import textwrap
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke

from onmt_postens.candidates import Candidate
from onmt_postens.evaluation.layout import plane_layout
from onmt_postens.files.atomic import atomic_bytes
from onmt_postens.files.tables import Table
from onmt_postens.paper.evaluation import Evaluation
from onmt_postens.paper.tables import CURVE_METHODS
from onmt_postens.scorers.rouge import F
from onmt_postens.selection.batch import Batch
from onmt_postens.selection.features import Features

#: A dollar sign in a headline must not start a formula.
_STYLE = {"text.parse_math": False, "text.usetex": False, "font.size": 9, "pdf.fonttype": 42}
#: Told apart without colour too, and where two curves coincide.
_LINES = ("o-", "x--", "s-.", "^:", "v-")


@dataclass(frozen=True)
class Example:
    """One input's candidates, from the highest density to the lowest."""

    #: The test set's line, from 1.
    line: int
    source: str
    reference: str
    candidates: Sequence[Candidate]
    densities: np.ndarray
    rouge1: np.ndarray
    points: np.ndarray


def most_varied_line(pool: Sequence[Sequence[Candidate]]) -> int:
    """The first line, from 1, with the most different candidates. The references have no say in it."""
    return 1 + int(np.argmax([len({each.text for each in line if each.text}) for line in pool]))


def example(
    evaluation: Evaluation, candidates: Sequence[Candidate], line: int, features: Features
) -> Example:
    """PostCosE's view of one line's candidates."""
    selector = evaluation.selector("PostCosE")
    selection = selector.select(candidates)
    order = selector.ranking(candidates, selection, len(candidates), None)
    ranked = [candidates[index] for index in order]
    ((cosines, _),) = features.cosines(Batch([ranked]))
    scores = evaluation.rouge.score([each.text for each in ranked], [line - 1] * len(ranked))
    source, reference = evaluation.sources[line - 1], evaluation.references[line - 1]
    densities = np.array(selection.scores)[order]
    return Example(line, source, reference, ranked, densities, 100 * scores[:, 0, F], plane_layout(cosines))


@matplotlib.rc_context(_STYLE)
def figure2(shown: Example, notes: Sequence[str]) -> Figure:
    """The candidates on a plane, coloured by density, beside their texts."""
    figure = Figure(figsize=(11.5, 5), layout="constrained")
    plane, listing = figure.subplots(1, 2, width_ratios=(1, 1.35))
    dots = plane.scatter(*shown.points.T, c=shown.densities, cmap="Blues", s=230, edgecolors="black")
    figure.colorbar(dots, ax=plane, label="Density: PostCosE's score")
    labels: dict[tuple[float, ...], list[int]] = {}
    for rank, point in enumerate(shown.points.round(6).tolist()):
        labels.setdefault(tuple(point), []).append(rank)
    for point, ranks in labels.items():
        label = ",".join(str(rank + 1) for rank in ranks)
        halo = [withStroke(linewidth=2.5, foreground="white")]
        plane.annotate(label, point, ha="center", va="center_baseline", path_effects=halo)
    plane.margins(0.18)
    plane.set_aspect("equal", adjustable="datalim")
    plane.set_title(f"Test line {shown.line} by multidimensional scaling, with ranks")

    width = max(len(each.member) for each in shown.candidates)
    lines = [_wrapped("Input:     ", shown.source), _wrapped("Reference: ", shown.reference), ""]
    lines.append(f"   {'Model':<{width}}  Score  R-1  Output (the first is selected)")
    for rank, each in enumerate(shown.candidates):
        start = (
            f"{rank + 1:>2} {each.member:<{width}}  {shown.densities[rank]:.3f}  {shown.rouge1[rank]:3.0f}  "
        )
        lines.append(_wrapped(start, each.text or "(empty)"))
    listing.axis("off")
    listing.text(0, 1, "\n".join(lines), va="top", family="monospace", size=8.5, linespacing=1.5)
    figure.supxlabel("\n".join(notes), size=8)
    return figure


@matplotlib.rc_context(_STYLE)
def figure3(curve: Table, notes: Sequence[str]) -> Figure:
    """`curve_table` as lines over a logarithmic axis."""
    figure = Figure(figsize=(6.5, 4.3), layout="constrained")
    axes = figure.subplots()
    for method, style in zip(CURVE_METHODS, _LINES, strict=True):
        if points := [(row["models"], row[method]) for row in curve.rows if method in row]:
            axes.plot(*zip(*points, strict=True), style, label=method, markerfacecolor="none")
    sizes = [row["models"] for row in curve.rows]
    axes.set_xscale("log", base=2)
    axes.set_xticks(sizes, list(map(str, sizes)))
    axes.minorticks_off()
    axes.set(xlabel="Number of models", ylabel="ROUGE-1 F (%)")
    axes.grid(alpha=0.3)
    axes.legend()
    figure.supxlabel("\n".join(notes), size=8)
    return figure


def save_figure(figure: Figure, stem: Path) -> list[Path]:
    """As PNG and as PDF."""
    paths = [stem.with_suffix(".png"), stem.with_suffix(".pdf")]
    for path in paths:
        with atomic_bytes(path) as stream, matplotlib.rc_context(_STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")  # The picture shows it plainly enough.
            figure.savefig(stream, format=path.suffix[1:], dpi=130)
    return paths


def _wrapped(start: str, text: str) -> str:
    return textwrap.fill(text, 80, initial_indent=start, subsequent_indent=" " * len(start), max_lines=4)
