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

from sedjax.events import Event, samples_to_seconds
from sedjax.inference.model import Model
from sedjax.io.audio import Source
from sedjax.io.labels import Recording
from sedjax.report.drawing import (
    LONGEST_LABEL,
    as_text,
    draw_spectrogram,
    set_time_axis,
    share_colours,
    write_label,
)
from sedjax.report.overview import Overview, Span, Truth
from sedjax.report.text import shortened

MOST_LANES = 50
SCORE, FOUND, TRUE, IGNORED = "#7fa8d1", "#d95f02", "black", "0.85"

# Inches. Fixed margins, as a layout engine draws everything twice.
PANEL, LEFT, RIGHT, TOP, BOTTOM, GAP, SPECTROGRAM = 10.0, 0.7, 0.45, 0.35, 0.5, 0.12, 2.2
MARGIN = 0.2  # beside text
DPI = 128  # a pixel for each of an overview's columns
# A lane is 1 high, with the scores standing on `BASE` and the bars of events below them.
BASE, SCORE_HEIGHT, BAR, SPACE = 0.44, 0.5, 0.14, 0.05
APART = 2 / (PANEL * DPI)  # of the time axis: two pixels, under which two bars look like one

MOST_NAMED = 12  # more labels would hide the picture


def plot_detection(
    path: Path, model: Model, recording: Recording, overview: Overview, truth: Truth | None = None
) -> None:
    """Save a PNG, whatever `path` is called."""
    figure = detection_figure(model, recording, overview, truth)
    figure.savefig(path, format="png", dpi=DPI, pil_kwargs={"compress_level": 1})


def detection_figure(
    model: Model, recording: Recording, overview: Overview, truth: Truth | None = None
) -> Figure:
    """Of the overview's span. True classes that the model lacks get the last lanes."""
    span = overview.span
    found, true = span.touching(recording.events), span.touching(truth.events if truth else ())
    classes = [*model.classes, *sorted({event.label for event in true} - {*model.classes})]
    shown = _classes_to_show(classes, [*found, *true], overview)
    labels, own = [classes[i] for i in shown], [i for i in shown if i < len(model.classes)]
    figure, above, below = _panels(labels, Counter(event.label for event in found))
    unit = set_time_axis(below, _axis_span(span, recording.duration))
    draw_spectrogram(above, overview, unit)
    _draw_scores(below, overview, own, unit)
    _draw_thresholds(below, np.asarray(model.thresholds)[own])
    _draw_events(below, found, labels, unit, BASE - BAR - SPACE, FOUND, "found")
    if truth and truth.listed:
        _draw_events(below, true, labels, unit, BASE - 2 * (BAR + SPACE), TRUE, "true")
        _draw_ignored(below, span.touching(truth.ignored), labels, unit)
    for lane in range(len(own), len(labels)):
        place = 0.005, BASE - 1 - lane + SCORE_HEIGHT / 2, "not a class of the model"
        below.text(*place, va="center", size=8, color="0.45", transform=below.get_yaxis_transform())
    if 0 < span.start >= recording.duration:
        ending = f"the recording ends at {recording.duration:.10g} s, before this range"
        above.text(0.5, 0.5, ending, ha="center", color="white", transform=above.transAxes)

    title = f"{shortened(recording.name, 48)}    {len(found):,} found"
    if len(found) < len(recording.events):
        title += f" here, of {len(recording.events):,}"
    if truth:
        title += f"; {len(true):,} true" if truth.listed else "; not in the reference"
    if len(shown) < len(classes):
        title += f"; {len(shown)} of {len(classes)} classes shown"
    _add_heading(figure, above, title)
    return figure


def _axis_span(span: Span, duration: float) -> Span:
    """Up to the recording's end. Where that leaves nothing, a second."""
    return Span(span.start, min(span.end, duration if duration > span.start else span.start + 1))


def _add_heading(figure: Figure, above: Axes, title: str) -> None:
    """The title, as large as the legend beside it allows."""
    style = {"ncols": 5, "frameon": False, "borderpad": 0, "handlelength": 1.5, "columnspacing": 1}
    legend = figure.legend(loc="lower right", bbox_to_anchor=above.get_position().max, **style)
    text = above.set_title(title, loc="left", y=1, **as_text(title))
    room, taken = legend.get_window_extent().x0 - 2 * MARGIN * DPI, text.get_window_extent()
    text.set_fontsize(float(text.get_fontsize()) * min(1, (room - taken.x0) / taken.width))


def _classes_to_show(
    classes: Sequence[str], events: Sequence[Event], overview: Overview
) -> list[int]:
    """In their order. Of too many, those with most events and then the highest scores."""
    counts, best = Counter(event.label for event in events), overview.scores.peaks.max(axis=0)
    best = np.pad(best, (0, len(classes) - len(best)))
    ranked = sorted(range(len(classes)), key=lambda index: (-counts[classes[index]], -best[index]))
    return sorted(ranked[:MOST_LANES])


def _panels(labels: Sequence[str], counts: Counter[str]) -> tuple[Figure, Axes, Axes]:
    """The spectrogram's and the lanes', with as much room on the left as the names need."""
    lanes_height = len(labels) * float(np.clip(3.3 / len(labels), 0.28, 0.7))
    figure = Figure(dpi=DPI)
    below = figure.add_axes((0, 0, 1, 1))
    above = figure.add_axes((0, 0, 1, 1), sharex=below)
    names = _name_lanes(below, labels, counts)
    left = max(LEFT, MARGIN + max(name.get_window_extent().width for name in names) / DPI)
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
    times = np.repeat(samples_to_seconds(columns.edges, overview.sample_rate), 2) / unit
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
    least_gap, bars = APART * np.ptp(axes.get_xlim()), []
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


def _draw_ignored(axes: Axes, spans: Sequence[Event], labels: Sequence[str], unit: float) -> None:
    """Behind the lane of the class that each span names, or behind all if it names none."""
    heights = {label: (-lane - 1, -lane) for lane, label in enumerate(labels)}
    heights[""] = -len(labels), 0
    if boxes := [_box(span, unit, *heights[span.label]) for span in spans if span.label in heights]:
        axes.add_collection(PolyCollection(boxes, color=IGNORED, lw=0.6, zorder=0, label="ignored"))


def _box(event: Event, unit: float, low: float, high: float) -> list[tuple[float, float]]:
    left, right = event.onset / unit, event.offset / unit
    return [(left, low), (left, high), (right, high), (right, low)]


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


def plot_denoising(path: Path, model: Model, noisy: Source, denoised: Source) -> None:
    """Save paper B's figure, with the events boxed, as a PNG, whatever `path` is called."""
    events, rate = model.detect(noisy), noisy.sample_rate
    # Denoising keeps the recording's rate, and so does its picture.
    window = round(model.detector.framing.window * rate / model.sample_rate)
    figure = Figure(figsize=(14, 4.2), layout="constrained")
    left, right = figure.subplots(ncols=2, sharex=True, sharey=True)
    for axes, title, source in ((left, "noisy", noisy), (right, "denoised", denoised)):
        overview, across = Overview(rate, window, noisy.duration), axes.get_xaxis_transform()
        for block in source.blocks(rate):
            overview.add_audio(block)
        overview.end_audio()
        unit = set_time_axis(axes, _axis_span(overview.span, noisy.duration))
        boxes = [_box(event, unit, 0, 1) for event in events]
        draw_spectrogram(axes, overview, unit)
        axes.add_collection(
            PolyCollection(boxes, fc="none", ec="cyan", transform=across), autolim=False
        )
        for event in events if len(events) <= MOST_NAMED else []:
            write_label(axes, event.onset / unit, 0.98, event.label, rotation=90, ha="right")
        axes.set_title(title)
    right.set_ylabel("")
    share_colours([left, right])
    figure.savefig(path, format="png", dpi=112)
