"""What several pictures share: a time axis, a spectrogram, and users' text."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import font_manager, rcParams
from matplotlib.axes import Axes

from sedjax.events import samples_to_seconds
from sedjax.report.overview import Overview, Span
from sedjax.report.text import shortened

RANGE_DB = 70
LONGEST_LABEL = 32
FALLBACK_FONTS = (  # of Linux, macOS and Windows, and last one that comes with matplotlib
    *("Noto Sans CJK JP", "Droid Sans Fallback", "Noto Sans Devanagari", "Noto Sans Thai"),
    *("Arial Unicode MS", "Hiragino Sans", "PingFang SC", "Apple SD Gothic Neo"),
    *("Microsoft YaHei", "Yu Gothic", "Malgun Gothic", "Nirmala UI", "Leelawadee UI"),
    "STIXGeneral",
)


def as_text(text: str) -> dict[str, Any]:
    """The style that shows `text` as it is: never as mathematics, and in fonts with its letters."""
    # matplotlib warns of a family that is not installed, or not in the regular weight.
    installed = {font.name for font in font_manager.fontManager.ttflist if font.weight == 400}
    fallbacks = [] if text.isascii() else [name for name in FALLBACK_FONTS if name in installed]
    return {"parse_math": False, "fontfamily": [*rcParams["font.family"], *fallbacks]}


def set_time_axis(axes: Axes, span: Span) -> float:
    """Label it with the recording's own times. Returns the seconds in its unit."""
    unit, name = _time_unit(span)
    axes.set(xlim=(span.start / unit, span.end / unit), xlabel=f"time ({name})")
    axes.ticklabel_format(axis="x", style="plain", useOffset=False)
    return unit


def _time_unit(span: Span) -> tuple[float, str]:
    length = span.end - span.start
    if length > 300:
        return (3600, "hours") if length > 3 * 3600 else (60, "minutes")
    # A short stretch that lies late reads better as 61.25 s than as 61250 ms.
    return (0.001, "milliseconds") if span.end < 1 else (1, "seconds")


def draw_spectrogram(axes: Axes, overview: Overview, unit: float) -> None:
    columns = overview.magnitudes
    decibels = 20 * np.log10(columns.peaks.T + 1e-10)
    top = max(decibels.max(), -120)  # silence is dark
    start, end = samples_to_seconds(columns.edges[[0, -1]], overview.sample_rate) / unit
    hertz, name = (1000, "kHz") if overview.band[1] >= 1000 else (1, "Hz")
    (low, high), band = np.divide([overview.hertz, overview.band], hertz)
    axes.set(ylim=band, ylabel=f"frequency ({name})", facecolor="black")
    axes.imshow(
        decibels,
        cmap="magma",
        vmin=np.clip(np.percentile(decibels, 5), top - RANGE_DB, top - 20),
        vmax=top,
        origin="lower",
        aspect="auto",
        interpolation="nearest",
        interpolation_stage="data",
        extent=(start, end, low, high),
    )


def share_colours(panels: Sequence[Axes]) -> None:
    """Give the spectrograms the first one's levels, so that they can be compared."""
    for axes in panels[1:]:
        axes.images[0].set_clim(panels[0].images[0].get_clim())


def write_label(axes: Axes, x: float, height: float, label: str, **style: Any) -> None:
    """A class's name on a spectrogram, hanging from a share of its `height`."""
    name = shortened(label, LONGEST_LABEL)
    style |= {"color": "cyan", "va": "top", "clip_on": True, **as_text(name)}
    axes.text(x, height, name, transform=axes.get_xaxis_transform(), **style)
