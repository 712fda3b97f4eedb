"""Line charts, side by side in one PNG file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib.util import find_spec
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np

from models.errors import ForebayError
from replay.evaluation.metrics import Estimate

# The Okabe-Ito palette, with dashes and open markers because the lines often overlap.
_STYLES = (
    ("#0072B2", "o", "-"),
    ("#D55E00", "s", "--"),
    ("#009E73", "^", "-."),
    ("#CC79A7", "x", ":"),
    ("#666666", "d", "-"),
)


@dataclass(frozen=True)
class Panel:
    """Confidence intervals are shaded. `annotations` label the points of the first line."""

    x_label: str
    y_label: str
    x: Sequence[float]
    lines: Mapping[str, Sequence[Estimate]]
    annotations: Sequence[str] = ()
    thresholds: Mapping[str, float] = field(default_factory=dict)
    log_x: bool = False
    log_y: bool = False


def prepare_output_directory(directory: Path, *modules: str) -> None:
    """Create `directory` and check that `modules` are installed, before an experiment runs."""
    if missing := [module for module in ("matplotlib", *modules) if find_spec(module) is None]:
        raise ForebayError(
            f"missing {' and '.join(missing)}: run `pip install {' '.join(missing)}` in "
            "Forebay's environment, or install Forebay with its `plots` extra"
        )
    try:
        directory.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=directory).close()
    except OSError as error:
        raise ForebayError(f"cannot write to the directory {directory}: {error.strerror}") from None


def save_figure(path: Path, title: str, panels: Sequence[Panel]) -> None:
    from matplotlib.figure import Figure
    from matplotlib.ticker import NullFormatter, StrMethodFormatter

    figure = Figure((1.8 + 4.2 * len(panels), 4.2), dpi=90, layout="constrained")
    figure.suptitle(title, parse_math=False)
    for axes, panel in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels, strict=True):
        for (name, line), (color, marker, dashes) in zip(panel.lines.items(), cycle(_STYLES)):
            means, margins = np.array(line).T
            axes.plot(panel.x, means, c=color, marker=marker, ls=dashes, mfc="none", label=name)
            axes.fill_between(panel.x, means - margins, means + margins, fc=color, alpha=0.12)
        first_line = next(iter(panel.lines.values()))
        for text, x, (y, _) in zip(panel.annotations, panel.x, first_line, strict=False):
            axes.annotate(text, (x, y), (0, 7), textcoords="offset points", ha="center", size=8)
        for name, threshold in panel.thresholds.items():
            axes.axhline(threshold, c="black", lw=0.8, ls=":", label=name)
        y_scale = "log" if panel.log_y else "linear"
        axes.set(xlabel=panel.x_label, ylabel=panel.y_label, yscale=y_scale)
        if panel.log_x:
            axes.set_xscale("log")
            axes.set_xticks(panel.x)
            axes.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
            axes.xaxis.set_minor_formatter(NullFormatter())
        axes.grid(alpha=0.25)
    handles, names = figure.axes[0].get_legend_handles_labels()
    figure.legend(handles, names, loc="outside lower center", ncols=3, frameon=False)
    try:
        figure.savefig(path, format="png")
    except OSError as error:
        raise ForebayError(f"cannot write the plot {path}: {error.strerror}") from None
