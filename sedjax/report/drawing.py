"""What several pictures share: a time axis, a spectrogram, and users' text."""

from typing import Any

import numpy as np
from matplotlib import font_manager, rcParams
from matplotlib.axes import Axes

from sedjax.report.overview import Overview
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


def write_label(axes: Axes, x: float, height: float, label: str, **style: Any) -> None:
    """A class's name on a spectrogram, hanging from a share of its `height`."""
    name = shortened(label, LONGEST_LABEL)
    style |= {"color": "cyan", "va": "top", "clip_on": True, **as_text(name)}
    axes.text(x, height, name, transform=axes.get_xaxis_transform(), **style)
