"""Draws the learning curves of groups of runs, against steps and against wall time."""

import io
from pathlib import PurePosixPath

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from ..base.errors import ConfigError
from .compare import Group
from .storage import write_file

_FORMATS = "png", "svg", "pdf"
_POINTS = 100


def draw(groups: list[Group], path: str) -> None:
    if (kind := PurePosixPath(path).suffix[1:].lower()) not in _FORMATS:
        raise ConfigError(f"A plot's name must end in .png, .svg or .pdf, not '{path}'.")
    figure = Figure((10, 4), dpi=110, layout="constrained")
    panels = figure.subplots(1, 2, sharey=True)
    for column, (panel, label) in enumerate(zip(panels, ("steps", "seconds"), strict=True)):
        for index, group in enumerate(groups):
            _draw_group(panel, group, column, f"C{index}")
        panel.set_xlabel(f"training {label}" if column == 0 else f"wall time in {label}")
        panel.grid(alpha=0.3)
    panels[0].xaxis.set_major_formatter(EngFormatter(sep=""))
    panels[0].set_ylabel("mean return")
    title = "Lines: training, mean and range over seeds. Dots: evaluations. Dashed: not finished."
    figure.suptitle(title, fontsize=9)
    panels[0].legend(fontsize=8)
    buffer = io.BytesIO()
    figure.savefig(buffer, format=kind)
    write_file(path, buffer.getvalue())


def _draw_group(panel: Axes, group: Group, column: int, color: str) -> None:
    # A leading space keeps a name with "_" in the legend, and the backslash keeps "$" text.
    panel.plot([], [], color=color, label=" " + group.name.replace("$", r"\$"))
    finished = []
    for run in group.runs:
        training, evaluations = run.curve("train"), run.curve("eval")
        if run.status != "finished":
            panel.plot(training[:, column], training[:, 2], "--", color=color, linewidth=0.8)
            continue
        panel.plot(evaluations[:, column], evaluations[:, 2], "o", color=color, markersize=3)
        finished += [training] if len(training) else []
    if finished:
        ends = np.array([curve[[0, -1], column] for curve in finished])
        grid = np.linspace(ends[:, 0].min(), ends[:, 1].max(), _POINTS)
        scores = np.array([np.interp(grid, curve[:, column], curve[:, 2]) for curve in finished])
        panel.plot(grid, scores.mean(axis=0), color=color)
        panel.fill_between(
            grid, scores.min(axis=0), scores.max(axis=0), color=color, alpha=0.2, lw=0
        )
