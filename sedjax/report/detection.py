"""Pictures of one recording: its spectrogram above a lane for each class, or beside it denoised."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.transforms import Bbox

from sedjax.events import Event
from sedjax.inference.model import Model
from sedjax.io.audio import Source
from sedjax.io.labels import Recording
from sedjax.report.drawing import LONGEST_LABEL, as_text, draw_spectrogram, time_unit, write_label
from sedjax.report.overview import Overview
from sedjax.report.text import shortened

MOST_LANES = 50
SCORE, FOUND, TRUE = "#7fa8d1", "#d95f02", "black"

# Inches. Fixed margins, as a layout engine draws everything twice.
PANEL, LEFT, RIGHT, TOP, BOTTOM, GAP, SPECTROGRAM = 10.0, 0.6, 0.2, 0.35, 0.5, 0.12, 2.2
DPI = 128  # a pixel for each of an overview's columns
# A lane is 1 high, with the scores standing on `BASE` and the bars of events below them.
BASE, SCORE_HEIGHT, BAR, SPACE = 0.44, 0.5, 0.14, 0.05
APART = 2 / (PANEL * DPI)  # of the time axis: two pixels, under which two bars look like one

MOST_NAMED = 12  # more labels would hide the picture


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
    labels = [model.classes[index] for index in shown]
    figure, above, below = _panels(labels, counts)
    unit, unit_name = time_unit(recording.duration)
    draw_spectrogram(above, overview, unit)
    _draw_scores(below, overview, shown, unit)
    _draw_thresholds(below, np.asarray(model.thresholds)[shown])
    below.set(xlim=(0, (recording.duration or 1) / unit), xlabel=f"time ({unit_name})")
    _draw_events(below, recording.events, labels, unit, BASE - BAR - SPACE, FOUND, "found")
    if truth:
        _draw_events(below, truth, labels, unit, BASE - 2 * (BAR + SPACE), TRUE, "true")

    title = f"{shortened(recording.name, 48)}    {len(recording.events):,} found"
    if len(shown) < len(model.classes):
        title += f", {len(shown)} of {len(model.classes)} classes shown"
    above.set_title(title, loc="left", y=1, **as_text(title))
    corner = above.get_position().max
    legend = {"ncols": 4, "frameon": False, "borderpad": 0, "handlelength": 1.5, "columnspacing": 1}
    figure.legend(loc="lower right", bbox_to_anchor=corner, **legend)
    return figure


def _classes_to_show(classes: Sequence[str], counts: Counter[str], overview: Overview) -> list[int]:
    """In the model's order. Of too many, those with most events and then the highest scores."""
    best = overview.scores.peaks.max(axis=0)
    ranked = sorted(range(len(classes)), key=lambda index: (-counts[classes[index]], -best[index]))
    return sorted(ranked[:MOST_LANES])


def _panels(labels: Sequence[str], counts: Counter[str]) -> tuple[Figure, Axes, Axes]:
    """The spectrogram's and the lanes', with as much room on the left as the names need."""
    lanes_height = len(labels) * float(np.clip(3.3 / len(labels), 0.28, 0.7))
    figure = Figure(dpi=DPI)
    below = figure.add_axes((0, 0, 1, 1))
    above = figure.add_axes((0, 0, 1, 1), sharex=below)
    names = _name_lanes(below, labels, counts)
    left = max(LEFT, RIGHT + max(name.get_window_extent().width for name in names) / DPI)
    figure.set_size_inches(left + PANEL + RIGHT, BOTTOM + lanes_height + GAP + SPECTROGRAM + TOP)
    to_shares = figure.dpi_scale_trans + figure.transFigure.inverted()
    for axes, bottom, height in (
        (below, BOTTOM, lanes_height),
        (above, BOTTOM + lanes_height + GAP, SPECTROGRAM),
    ):
        axes.set_position(Bbox.from_bounds(left, bottom, PANEL, height).transformed(to_shares))
    above.tick_params(labelbottom=False)
    return figure, above, below


def _draw_scores(axes: Axes, overview: Overview, shown: Sequence[int], unit: float) -> None:
    """Lane `i` lies between heights `-i - 1` and `-i`."""
    columns, bases = overview.scores, BASE - 1 - np.arange(len(shown))
    times = np.repeat(np.arange(len(columns.peaks) + 1), 2) * columns.seconds / unit
    steps = np.pad(np.repeat(columns.peaks[:, shown].T, 2, axis=1), [(0, 0), (1, 1)])
    outlines = np.stack(np.broadcast_arrays(times, bases[:, None] + SCORE_HEIGHT * steps), axis=-1)
    axes.add_collection(PolyCollection(list(outlines), color=SCORE, lw=0.4, label="confidence"))


def _draw_thresholds(axes: Axes, thresholds: np.ndarray) -> None:
    levels = BASE - 1 - np.arange(len(thresholds)) + SCORE_HEIGHT * thresholds
    across = axes.get_yaxis_transform()
    axes.hlines(levels, 0, 1, "0.35", "dotted", label="threshold", lw=0.9, transform=across)


def _draw_events(
    axes: Axes,
    events: Sequence[Event],
    labels: Sequence[str],
    unit: float,
    height: float,
    colour: str,
    name: str,
) -> None:
    least_gap, bars = APART * axes.get_xlim()[1], []
    for lane, label in enumerate(labels):
        spans = sorted(event[:2] for event in events if event.label == label)
        lefts, rights = np.reshape(spans, (-1, 2)).T / unit
        # Bars that touch take turns in the upper and the lower half of their row.
        touches = np.hstack([False, lefts[1:] - rights[:-1] < least_gap, False])
        halved = (touches[:-1] | touches[1:])[: len(spans)]
        upper = np.arange(len(spans)) % 2 == 0
        lows = height - 1 - lane + BAR / 2 * (halved & upper)
        highs = lows + BAR / (1 + halved)
        corners = [(lefts, lows), (lefts, highs), (rights, highs), (rights, lows)]
        bars += list(np.transpose(corners, (2, 0, 1)))
    # The outline keeps an event visible that is shorter than a pixel.
    axes.add_collection(PolyCollection(bars, color=colour, lw=0.6, label=name))


def _name_lanes(axes: Axes, labels: Sequence[str], counts: Counter[str]) -> list[Text]:
    across, names = axes.get_yaxis_transform(), []
    for lane, label in enumerate(labels):
        name = shortened(label, LONGEST_LABEL) + (f" ({counts[label]:,})" if counts[label] else "")
        colour = "black" if counts[label] else "0.45"
        style = {"ha": "right", "va": "center", "color": colour, **as_text(name)}
        names.append(axes.text(-0.007, -lane - 0.5, name, transform=across, **style))
    axes.hlines(-np.arange(1, len(labels)), 0, 1, "0.8", lw=0.6, transform=across)
    axes.set(ylim=(-len(labels), 0), yticks=[], axisbelow=True)
    axes.grid(axis="x", color="0.92")
    return names


def plot_denoising(path: Path, noisy: Source, denoised: Source, events: Sequence[Event]) -> None:
    """Save paper B's figure, with the events boxed, as a PNG, whatever `path` is called."""
    figure = Figure(figsize=(14, 4.2), layout="constrained")
    left, right = figure.subplots(ncols=2, sharex=True, sharey=True)
    unit, unit_name = time_unit(noisy.duration)
    boxes = [
        [(e.onset / unit, 0), (e.onset / unit, 1), (e.offset / unit, 1), (e.offset / unit, 0)]
        for e in events
    ]
    for axes, title, source in ((left, "noisy", noisy), (right, "denoised", denoised)):
        overview, across = Overview(source.sample_rate, classes=0), axes.get_xaxis_transform()
        for block in source.blocks(source.sample_rate):
            overview.add_audio(block)
        draw_spectrogram(axes, overview, unit)
        axes.add_collection(
            PolyCollection(boxes, fc="none", ec="cyan", transform=across), autolim=False
        )
        for event in events if len(events) <= MOST_NAMED else []:
            write_label(axes, event.onset / unit, 0.98, event.label, rotation=90, ha="right")
        axes.set(title=title, xlabel=f"time ({unit_name})")
    right.set_ylabel("")
    right.images[0].set_clim(left.images[0].get_clim())
    figure.savefig(path, format="png", dpi=112)
