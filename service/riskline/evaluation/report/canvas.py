"""The look that every chart shares. No window and no global state is used."""

import base64
import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

# Okabe and Ito's palette, which colour-blind readers can tell apart.
BLUE, ORANGE, GREEN, SKY = "#0072b2", "#e69f00", "#009e73", "#56b4e9"
RED, PINK, GREY, INK = "#d55e00", "#cc79a7", "#8a94a3", "#1c2533"


class Panel(NamedTuple):
    title: str
    x: str
    y: str


@contextmanager
def chart(panels: Sequence[Panel], height: float = 3.5) -> Iterator[tuple[Figure, list[Axes]]]:
    """Panels side by side, under one legend of all that they label."""
    figure = Figure((10, height), layout="constrained")
    row: list[Axes] = list(figure.subplots(1, len(panels), squeeze=False)[0])
    for axes, panel in zip(row, panels, strict=True):
        axes.set_title(panel.title, loc="left", fontsize=10.5, fontweight="bold", color=INK)
        axes.set_xlabel(panel.x, fontsize=9, color=INK)
        axes.set_ylabel(panel.y, fontsize=9, color=INK)
        axes.spines[["top", "right"]].set_visible(False)
        axes.spines[["left", "bottom"]].set_color(GREY)
        axes.tick_params(which="both", color=GREY, labelcolor=INK, labelsize=8.5)
        axes.grid(color="#e6e9ef", linewidth=0.8)
        axes.set_axisbelow(True)
    yield figure, row
    entries = {
        label: handle
        for axes in row
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    if entries:
        figure.legend(
            entries.values(),
            entries,
            loc="outside lower center",
            ncols=min(len(entries), 5 if len(entries) == 5 else 4),
            frameon=False,
            fontsize=9,
        )


def png(figure: Figure) -> bytes:
    content = io.BytesIO()
    figure.savefig(content, format="png", dpi=130)
    return content.getvalue()


def data_url(figure: Figure) -> str:
    """For an <img>, where nothing in the drawing can run or clash with the page."""
    content = io.BytesIO()
    # A fixed salt and no date make the same evidence give the same bytes.
    with matplotlib.rc_context({"svg.hashsalt": "riskline"}):
        figure.savefig(content, format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(content.getvalue()).decode()
