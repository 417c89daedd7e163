"""One recording's picture: its spectrogram, and a lane of scores and events for each class."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure

from sedjax.events import Event
from sedjax.io.labels import Recording
from sedjax.model import Model
from sedjax.report.detection_overview import Overview

MOST_LANES = 50
RANGE_DB = 70
SCORE, FOUND, TRUE = "#7fa8d1", "#d95f02", "black"

# Inches. Fixed margins, as a layout engine draws everything twice.
WIDTH, LEFT, RIGHT, TOP, BOTTOM, GAP, SPECTROGRAM = 14.0, 2.2, 0.3, 0.5, 0.6, 0.12, 2.6
DPI = 112
# A lane is 1 high, with the scores standing on `BASE` and the bars of events below them.
BASE, SCORE_HEIGHT, BAR = 0.4, 0.55, 0.17


def plot_detection(
    path: Path, model: Model, recording: Recording, overview: Overview, truth: Sequence[Event] = ()
) -> None:
    """Save a PNG, whatever `path` is called."""
    figure = detection_figure(model, recording, overview, truth)
    figure.savefig(path, format="png", dpi=DPI, pil_kwargs={"compress_level": 1})


def detection_figure(
    model: Model, recording: Recording, overview: Overview, truth: Sequence[Event] = ()
) -> Figure:
    counts = Counter(event.label for event in recording.events)
    shown = _classes_to_show(model.classes, counts, overview)
    figure, above, below = _panels(len(shown))
    unit, unit_name = time_unit(recording.duration)
    labels = [model.classes[index] for index in shown]
    draw_spectrogram(above, overview, unit)
    _draw_scores(below, overview, shown, np.asarray(model.thresholds), unit)
    _draw_events(below, recording.events, labels, unit, BASE - BAR, FOUND, "found")
    if truth:
        _draw_events(below, truth, labels, unit, BASE - 2.1 * BAR, TRUE, "true")
    _name_lanes(below, labels, counts)
    below.set(xlim=(0, (recording.duration or 1) / unit), xlabel=f"time ({unit_name})")

    title = f"{_fitted(recording.name, 60)}    {len(recording.events):,} found"
    if len(shown) < len(model.classes):
        title += f", {len(shown)} of {len(model.classes)} classes shown"
    above.set_title(title, loc="left", y=1, parse_math=False)
    corner = (1 - RIGHT / WIDTH, above.get_position().y1)
    figure.legend(loc="lower right", bbox_to_anchor=corner, ncols=4, frameon=False, borderpad=0)
    return figure


def _classes_to_show(classes: Sequence[str], counts: Counter[str], overview: Overview) -> list[int]:
    """In the model's order. Of too many, those with most events and then the highest scores."""
    best = overview.scores.peaks.max(axis=0)
    ranked = sorted(range(len(classes)), key=lambda index: (-counts[classes[index]], -best[index]))
    return sorted(ranked[:MOST_LANES])


def _panels(lanes: int) -> tuple[Figure, Axes, Axes]:
    lanes_height = lanes * float(np.clip(5 / lanes, 0.28, 0.7))
    height = TOP + SPECTROGRAM + GAP + lanes_height + BOTTOM
    figure = Figure(figsize=(WIDTH, height))

    def panel(bottom: float, tall: float, sharex: Axes | None = None) -> Axes:
        box = LEFT / WIDTH, bottom / height, 1 - (LEFT + RIGHT) / WIDTH, tall / height
        return figure.add_axes(box, sharex=sharex)

    below = panel(BOTTOM, lanes_height)
    above = panel(BOTTOM + lanes_height + GAP, SPECTROGRAM, sharex=below)
    above.tick_params(labelbottom=False)
    return figure, above, below


def time_unit(duration: float) -> tuple[float, str]:
    if duration > 3 * 3600:
        return 3600, "hours"
    return (60, "minutes") if duration > 300 else (1, "seconds")


def draw_spectrogram(axes: Axes, overview: Overview, unit: float) -> None:
    columns = overview.magnitudes
    decibels = 20 * np.log10(columns.peaks.T + 1e-10)
    top = max(decibels.max(), -120)  # silence is dark
    axes.imshow(
        decibels,
        cmap="magma",
        vmin=np.clip(np.percentile(decibels, 5), top - RANGE_DB, top - 20),
        vmax=top,
        origin="lower",
        aspect="auto",
        interpolation="nearest",
        interpolation_stage="data",
        extent=(0, len(columns.peaks) * columns.seconds / unit, 0, overview.sample_rate / 2000),
    )
    axes.set(ylabel="frequency (kHz)", facecolor="black")


def _draw_scores(
    axes: Axes, overview: Overview, shown: Sequence[int], thresholds: np.ndarray, unit: float
) -> None:
    """Lane `i` lies between heights `-i - 1` and `-i`."""
    columns, bases = overview.scores, BASE - 1 - np.arange(len(shown))
    times = np.repeat(np.arange(len(columns.peaks) + 1), 2) * columns.seconds / unit
    steps = np.pad(np.repeat(columns.peaks[:, shown].T, 2, axis=1), [(0, 0), (1, 1)])
    outlines = np.stack(np.broadcast_arrays(times, bases[:, None] + SCORE_HEIGHT * steps), axis=-1)
    axes.add_collection(PolyCollection(list(outlines), color=SCORE, lw=0.4, label="score"))
    levels = bases + SCORE_HEIGHT * thresholds[shown]
    across = axes.get_yaxis_transform()
    axes.hlines(levels, 0, 1, "0.35", "dotted", label="threshold", lw=0.6, transform=across)


def _draw_events(
    axes: Axes,
    events: Sequence[Event],
    labels: Sequence[str],
    unit: float,
    height: float,
    colour: str,
    name: str,
) -> None:
    lows = {label: height - 1 - lane for lane, label in enumerate(labels)}
    bars = [
        [(onset / unit, low), (onset / unit, low + BAR), (end / unit, low + BAR), (end / unit, low)]
        for onset, end, label, _ in events
        if (low := lows.get(label)) is not None
    ]
    # The outline keeps an event visible that is shorter than a pixel.
    axes.add_collection(PolyCollection(bars, color=colour, lw=0.6, label=name))


def _name_lanes(axes: Axes, labels: Sequence[str], counts: Counter[str]) -> None:
    across = axes.get_yaxis_transform()
    for lane, label in enumerate(labels):
        name = _fitted(label, 22) + (f" ({counts[label]:,})" if counts[label] else "")
        colour = "black" if counts[label] else "0.45"
        style = {"ha": "right", "va": "center", "color": colour, "fontsize": 9}
        axes.text(-0.005, -lane - 0.5, name, style, transform=across, parse_math=False)
    axes.hlines(-np.arange(1, len(labels)), 0, 1, "0.8", lw=0.6, transform=across)
    axes.set(ylim=(-len(labels), 0), yticks=[], axisbelow=True)
    axes.grid(axis="x", color="0.92")


def _fitted(text: str, longest: int) -> str:
    """On one line, and cut in the middle, as names often differ only at their ends."""
    text = "".join(character if character.isprintable() else "?" for character in text)
    half = longest // 2
    return text if len(text) <= longest else f"{text[: half - 1]}…{text[-half:]}"
