"""What a run's pictures show: which seconds, and which true events beside the found ones."""

import logging
from collections.abc import Collection, Sequence
from pathlib import Path

from sedjax.archive.recordings import Shard
from sedjax.errors import SedjaxError, UsageError
from sedjax.inference.model import Model
from sedjax.io.audio.limits import MAX_DAYS
from sedjax.io.datasets import PathLike
from sedjax.io.estimates import LabelReader
from sedjax.io.origins import digest
from sedjax.metrics.pairing import examples, match_names
from sedjax.report.overview import WHOLE, Span, Truth

logger = logging.getLogger(__name__)


def check_picture_options(
    plot: PathLike | None,
    plot_range: Sequence[float] | None,
    reference: PathLike | None,
    label_column: str | None,
    ignore: Collection[str],
) -> None:
    if plot is None and (plot_range is not None or reference is not None):
        raise UsageError("--plot-range and --reference go with --plot")
    if reference is None and (label_column or ignore):
        raise UsageError("--label-column and --ignore go with --reference")
    if plot_range is None:
        return
    if len(plot_range) != 2 or not 0 <= plot_range[0] < plot_range[1]:
        raise UsageError("--plot-range takes START,END in seconds, with 0 <= START < END")
    if plot_range[0] > MAX_DAYS * 86_400:
        raise UsageError(f"--plot-range starts after {MAX_DAYS} days, and no recording is so long")


class Pictures:
    """`truths` is by recording, and None without a reference."""

    def __init__(self, plot_range: Sequence[float] | None, truths: dict[str, Truth] | None) -> None:
        self.span = WHOLE if plot_range is None else Span(*map(float, plot_range))
        self._truths = truths

    def truth(self, name: str) -> Truth | None:
        return None if self._truths is None else self._truths.get(name, Truth(listed=False))

    def note(self, name: str) -> str | None:
        """Tells this run's picture from one of the same recording that shows something else."""
        shown = self.span, self.truth(name)
        return None if shown == (WHOLE, None) else digest(shown)


def read_truths(
    reference: Path, reader: LabelReader, names: Collection[str], shard: Shard, model: Model
) -> dict[str, Truth]:
    """Paired as `score` pairs them. `names` are those of all shards, so that all pair alike."""
    events, ignored = reader.read_reference(reference, names)
    reader.check_label_column()
    matches = match_names(names, events)
    if not matches:
        raise SedjaxError(
            f"{reference}: lists none of the recordings; it has {examples(events) or 'no names'}, "
            f"and they are {examples(names)}"
        )
    truths = {
        name: Truth(events[match], ignored[match])
        for name, match in matches.items()
        if shard.holds(name)
    }
    if unlisted := [name for name in names if shard.holds(name) and name not in truths]:
        logger.warning("%s: does not list %s", reference, examples(unlisted))
    labels = {event.label for truth in truths.values() for event in truth.events}
    if lacking := sorted(labels.difference(model.classes)):
        logger.warning("%s: has classes that the model lacks: %s", reference, examples(lacking))
    return truths
