"""A sweep's folder: `sweep.csv`, and a `report.html` with paper A's figures and one of delay."""

import base64
import dataclasses
import io
from pathlib import Path

import jinja2
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sedjax.events import Event, samples_to_seconds
from sedjax.inference.model import Model
from sedjax.io.manifest import output_folder
from sedjax.io.origins import Origin, data_set
from sedjax.report.drawing import draw_spectrogram, set_time_axis, share_colours, write_label
from sedjax.report.overview import Overview, Span
from sedjax.report.tables import NOTHING_PUBLISHED, Published, delay_name, keep_name, snr_name
from sedjax.scenes import synthesize
from sedjax.scenes.bank import Clips
from sedjax.sweep import SweepResult

REPORT, TABLE = "report.html", "sweep.csv"

EXCERPT_SECONDS, LEAD_SECONDS = 6.0, 0.3  # everyday ones; see `scenes.scale`


def sweep_origin(clips: Path | Clips) -> Origin:
    return Origin("sweep", {"clips": data_set(clips)})


def write_sweep(
    path: Path,
    result: SweepResult,
    model: Model,
    clips: Clips,
    published: Published = NOTHING_PUBLISHED,
    origin: Origin | None = None,
) -> None:
    """`model` and `clips` are those that were swept. `origin` is that of their files, if any."""
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("sedjax.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    templates.filters.update(keep=keep_name, snr=snr_name, png=_as_data_url)
    page = templates.get_template("sweep_page.html").render(
        result=result,
        model=model,
        clips=clips,
        clip_count=sum(map(len, clips.values())),
        published=published,
        precision_recall=precision_recall(result),
        earliness=f1_by_earliness(result, published),
        delay=f1_by_delay(result),
        spectrograms=earliness_spectrograms(result, model.in_class_order(clips), model),
    )
    with output_folder(path, origin or sweep_origin(clips)) as folder:
        (folder / REPORT).write_text(page, "utf-8")
        result.write_csv(folder / TABLE)


def _as_data_url(figure: Figure) -> str:
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=130, metadata={"Software": None})
    return "data:image/png;base64," + base64.b64encode(image.getvalue()).decode()


def _panel_per_front_end(result: SweepResult) -> tuple[Figure, list[tuple[str, Axes]]]:
    figure = Figure(figsize=(5 * len(result.front_ends), 4), layout="constrained")
    row = figure.subplots(ncols=len(result.front_ends), squeeze=False)[0]
    for front_end, axes in zip(result.front_ends, row, strict=True):
        axes.set_title(front_end, parse_math=False)
        axes.set_ylim(0, 1.02)
        axes.grid(alpha=0.3)
    return figure, list(zip(result.front_ends, row, strict=True))


def precision_recall(result: SweepResult) -> Figure:
    """For the longest kept fraction: a curve over thresholds at each noise level."""
    figure, panels = _panel_per_front_end(result)
    for front_end, axes in panels:
        for snr in result.conditions.snrs:
            curve = result.curve(front_end, max(result.conditions.keeps), snr)
            points = np.reshape([(c.recall, c.precision) for c in curve if c.detections], (-1, 2))
            axes.plot(*points.T, ".-", label=snr_name(snr))
        axes.set(xlabel="recall", ylabel="precision", xlim=(0, 1.02))
        axes.legend(loc="lower left")
    return figure


def f1_by_earliness(result: SweepResult, published: Published) -> Figure:
    figure, panels = _panel_per_front_end(result)
    keeps = sorted(result.conditions.keeps, reverse=True)
    names = [keep_name(keep) for keep in keeps]
    for front_end, axes in panels:
        for snr in result.conditions.snrs:
            ours = [result.best(front_end, keep, snr).f1 for keep in keeps]
            (line,) = axes.plot(names, ours, "o-", label=snr_name(snr))
            theirs = [published.get((front_end, keep, snr), np.nan) for keep in keeps]
            axes.plot(names, theirs, ":", color=line.get_color())
        if published:
            axes.plot([], [], ":", color="grey", label="the paper")
        axes.set(xlabel="kept of each clip", ylabel="best F1")
        axes.legend(loc="lower left")
    return figure


def f1_by_delay(result: SweepResult) -> Figure:
    """For the longest kept fraction, at the model's own thresholds."""
    figure, panels = _panel_per_front_end(result)
    keep = max(result.conditions.keeps)
    for front_end, axes in panels:
        for snr in result.conditions.snrs:
            f1 = result.f1_by_delay(front_end, keep, snr)
            median = result.median_delay(front_end, keep, snr)
            label = f"{snr_name(snr)}: median {delay_name(median)}"
            axes.semilogx(np.arange(len(f1)) / 1000, f1, label=label)
        axes.set(xlabel="allowed delay in seconds", ylabel="F1", xlim=(0.02, len(f1) / 1000))
        axes.xaxis.set_major_formatter("{x:g}")
        axes.legend(loc="best")
    return figure


def earliness_spectrograms(result: SweepResult, clips: Clips, model: Model) -> Figure:
    """The busiest stretch of the first scene, without noise, at up to three kept fractions."""
    keeps = sorted(result.conditions.keeps, reverse=True)
    keeps = keeps[:2] + keeps[2:][-1:]
    first = dataclasses.replace(result.scenes, scenes=1)
    scenes = [next(synthesize(clips, model.sample_rate, first, keep)) for keep in keeps]
    second = samples_to_seconds(model.detector.scale.second, model.sample_rate)
    span = _busiest(scenes[0][1], second, first.duration)

    figure = Figure(figsize=(10, 0.6 + 1.9 * len(keeps)), layout="constrained")
    column = list(figure.subplots(len(keeps), sharex=True, squeeze=False)[:, 0])
    unit = set_time_axis(column[-1], span)
    for axes, keep, (audio, events) in zip(column, keeps, scenes, strict=True):
        overview = Overview.for_model(model, first.duration, span)
        overview.add_audio(audio)
        overview.end_audio()
        draw_spectrogram(axes, overview, unit)
        _mark(axes, [event for event in events if span.start <= event.onset < span.end], unit)
        axes.set_title(f"{keep_name(keep)} kept")
    share_colours(column)
    return figure


def _busiest(events: list[Event], second: float, duration: float) -> Span:
    """`second` is how long an everyday one lasts for the model."""
    length = min(EXCERPT_SECONDS * second, duration)
    starts = np.clip([e.onset - LEAD_SECONDS * second for e in events], 0, duration - length)
    start = max(
        starts, key=lambda at: sum(at <= e.onset and e.offset <= at + length for e in events)
    )
    return Span(start, start + length)


def _mark(axes: Axes, events: list[Event], unit: float) -> None:
    along_top = axes.get_xaxis_transform()
    for row, event in enumerate(events):
        height = 0.95 - 0.17 * (row % 3)
        axes.plot(np.divide(event[:2], unit), [height] * 2, color="cyan", transform=along_top)
        write_label(axes, event.onset / unit, height - 0.03, event.label)
