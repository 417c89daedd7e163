"""The results as Markdown and as a plot."""

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from results import Result, Timing

COLUMNS = "Work", "Side", "Median (range)", "Compiling, s", "Memory, MB", "Speed-up", "Rate"
NOTES = """\
Each peer has the fastest of the ways tried, and its output agrees with sedjax's. A speed-up is that
side's median over sedjax's. Compiling is the first call less the median; torch.compile keeps its
cache between runs. Memory is what a call adds to the host's at its peak, or all of a command's.
Inference runs from features to logits. A training step starts from a ready batch, and its loss and
gradients are compared. A network's FLOPs are those of its matmuls and convolutions in their plain
form, and the share is of the best rate in the matmul row. Cold means an empty compile cache.
"""


def hardware(machine: dict[str, Any]) -> str:
    cards = "".join(f", {name}" for name in machine["accelerators"])
    return (
        "SMOKE RUN, whose times mean nothing. " * machine["smoke"]
        + f"{machine['cores']} cores of {machine['processor']}, {machine['gigabytes']} GB{cards}; "
        + f"JAX on {machine['backend']}"
    )


def _duration(timing: Timing) -> str:
    scale, unit = (1, "s") if timing.median >= 1 else (1000, "ms")
    middle, low, high = (
        f"{float(f'{scale * seconds:.3g}'):g}"
        for seconds in (timing.median, min(timing.seconds), max(timing.seconds))
    )
    return f"{middle} {unit} " + (f"({low} to {high})" if timing.seconds[1:] else "(once)")


def _rates(result: Result, timing: Timing, matmul: float | None) -> Iterator[str]:
    if result.audio_seconds:
        yield f"{result.audio_seconds / timing.median:,.0f}x real time"
    if result.bytes_moved:
        yield f"{result.bytes_moved / timing.median / 1e9:,.1f} GB/s"
    if result.flops:
        yield f"{result.flops / timing.median / 1e9:,.1f} GFLOP/s"
        if matmul and not result.row.startswith("limits"):
            yield f"{result.flops / timing.median / matmul:.0%} of matmul"


def _lines(result: Result, matmul: float | None) -> Iterator[Sequence[str]]:
    title = result.name.partition(": ")[2]
    if result.error:
        yield title, f"FAILED: {result.error.replace('|', '/')}", *[""] * 5
    for number, timing in enumerate(result.timings):
        ratio = f"{timing.median / result.timings[0].median:.2f}x" if timing.is_peer else ""
        yield (
            "" if number else title,
            timing.name + (f" ({timing.how})" if timing.how else ""),
            _duration(timing),
            "" if timing.compiling is None else f"{timing.compiling:.1f}",
            "" if timing.memory is None else f"{timing.memory / 1e6:,.0f}",
            f"**{ratio}**" if timing is result.best_peer else ratio,
            ", ".join(_rates(result, timing, matmul)),
        )


def markdown(machine: dict[str, Any], results: Sequence[Result]) -> str:
    limits = (result for result in results if result.row.startswith("limits: matmul"))
    matmul = max((r.flops / timing.median for r in limits for timing in r.timings), default=None)
    places = {result.details.get("torch_on") for result in results} - {None}
    peers = "".join(f", PyTorch on {place}" for place in sorted(places))
    versions = ", ".join(f"{name} {number}" for name, number in machine["versions"].items())
    text = f"# Speed\n\n{hardware(machine)}{peers}.\n\n{versions}.\n\n{NOTES}"
    for group, members in itertools.groupby(results, lambda result: result.row.partition(":")[0]):
        lines = [COLUMNS, ["---"] * 2 + ["--:"] * 4 + ["---"]]
        lines += [line for result in members for line in _lines(result, matmul)]
        text += f"\n## {group.capitalize()}\n\n"
        text += "".join(f"| {' | '.join(line)} |\n" for line in lines)
    return text


def plot(machine: dict[str, Any], results: Sequence[Result], path: Path) -> None:
    """Speed-ups over each row's fastest peer, and under them the commands' seconds."""
    from matplotlib.figure import Figure

    compared = [r for r in results if r.best_peer and not r.row.startswith("limits")]
    commands = [r for r in results if r.timings and r.row.startswith("commands")]
    panels = [pair for pair in ((_speed_ups, compared), (_commands, commands)) if pair[1]]
    if not panels:
        path.unlink(missing_ok=True)
        return
    heights = [len(rows) + 3 for _, rows in panels]
    figure = Figure(figsize=(11, 0.6 + 0.27 * sum(heights)), layout="constrained")
    figure.suptitle(hardware(machine), fontsize=10)
    grid = figure.subplots(len(panels), squeeze=False, height_ratios=heights)[:, 0]
    for axes, (draw, rows) in zip(grid, panels, strict=True):
        axes.set_xscale("log", base=2)
        draw(axes, rows)
        axes.set_yticks(range(len(rows)), [result.name for result in rows], fontsize=9)
        axes.set_ylim(len(rows) - 0.5, -0.7)
        axes.xaxis.set_major_formatter("{x:g}")
        axes.grid(color="0.92")
        axes.margins(x=0.2)
    figure.savefig(path, dpi=130)


def _speed_ups(axes: Any, results: Sequence[Result]) -> None:
    for place, result in enumerate(results):
        ours, peer = result.timings[0], result.best_peer
        ratio = peer.median / ours.median
        ends = min(peer.seconds) / max(ours.seconds), max(peer.seconds) / min(ours.seconds)
        colour = "C0" if ratio >= 1 else "C3"
        axes.plot(ends, [place] * 2, color=colour)
        axes.plot(ratio, place, "o", color=colour)
        axes.text(ends[1], place, f"   {ratio:.2f}x {peer.name}", va="center", fontsize=8)
    axes.axvline(1, color="0.3", linewidth=1)
    axes.set_xlabel("speed-up over the fastest peer: of the medians, and the extremes")


def _commands(axes: Any, results: Sequence[Result]) -> None:
    points: dict[str, list[tuple[float, int]]] = {}
    for place, result in enumerate(results):
        for timing in result.timings:
            points.setdefault(timing.how or timing.name, []).append((timing.median, place))
    for (label, pairs), marker in zip(points.items(), itertools.cycle("oxs"), strict=False):
        axes.plot(*zip(*pairs, strict=True), marker, label=label)
    axes.legend(fontsize=8)
    axes.set_xlabel("seconds for the whole command")
