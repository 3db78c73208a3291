"""Draws a trace as a picture: a row for each stream, a bar for each command.

python benchmarks/timeline.py out.json timeline.png [--last 48] [--title TEXT]
"""

from __future__ import annotations

import argparse
import itertools
from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.patches import Patch

import usmrt
from usmrt.trace.reading import read_slices
from usmrt.trace.slices import Slice

KERNEL_COLOURS = ("#0072b2", "#009e73", "#56b4e9", "#332288")
TRANSFER_COLOURS = {"copy": "#e69f00", "fill": "#999999", "prefetch": "#cc79a7"}


def draw(slices: Sequence[Slice], title: str) -> Figure:
    origin = min(each.start_ns for each in slices)
    streams = sorted({(each.stream, each.device) for each in slices})
    kernel_colours = itertools.cycle(KERNEL_COLOURS)
    colours: dict[str, str] = {}
    for each in slices:
        if each.name not in colours:
            colours[each.name] = TRANSFER_COLOURS.get(each.kind) or next(kernel_colours)

    figure = Figure(figsize=(9, 1.2 + 0.28 * len(streams)), dpi=130, layout="constrained")
    axes = figure.subplots()
    for row, (stream, _) in enumerate(streams):
        own = [each for each in slices if each.stream == stream]
        spans = [((s.start_ns - origin) / 1e6, (s.end_ns - s.start_ns) / 1e6) for s in own]
        faces = [colours[each.name] for each in own]
        axes.broken_barh(spans, (row - 0.4, 0.8), facecolors=faces, edgecolor="white", lw=0.4)
    axes.set_yticks(range(len(streams)), [f"stream {stream}" for stream, _ in streams])
    axes.invert_yaxis()
    axes.set_xlabel("milliseconds")
    axes.set_xlim(left=0)
    axes.set_title(title, loc="left", parse_math=False)
    axes.spines[["top", "right"]].set_visible(False)
    patches = [Patch(color=colour) for colour in colours.values()]
    legend = figure.legend(patches, [""] * len(patches), loc="outside right upper", frameon=False)
    for text, name in zip(legend.get_texts(), colours, strict=True):
        text.set(text=name, parse_math=False)  # a name is not markup
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trace", type=Path)
    parser.add_argument("picture", type=Path)
    parser.add_argument("--last", type=int, default=0, metavar="N", help="only the last commands")
    parser.add_argument("--kind", help="only commands of this kind, such as 'kernel'")
    parser.add_argument("--title", default="")
    options = parser.parse_args()
    try:
        found = [each for each in read_slices(options.trace) if options.kind in (None, each.kind)]
        if not found:
            parser.error(f"{options.trace} has no such commands")
        found.sort(key=lambda each: each.start_ns)
        draw(found[-options.last :], options.title).savefig(options.picture)
    except (OSError, usmrt.Error) as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
