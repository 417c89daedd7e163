"""Paper B's figure: a noisy spectrogram beside the denoiser's output, with the events boxed."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure

from sedjax.events import Event
from sedjax.io.audio import Source
from sedjax.report.detection_overview import Overview
from sedjax.report.drawing import draw_spectrogram, time_unit, write_label

MOST_NAMED = 12  # more labels would hide the picture


def plot_denoising(path: Path, noisy: Source, denoised: Source, events: Sequence[Event]) -> None:
    """Save a PNG, whatever `path` is called."""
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
