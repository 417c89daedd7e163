"""True events as the arrays that a loss takes."""

from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np

from sedjax.detection.counting import References
from sedjax.errors import UsageError
from sedjax.events import Event, samples_to_seconds, seconds_to_samples

PADDING = -1  # the label of a row that holds no event
LAST_SAMPLE = np.iinfo(np.int32).max


def event_arrays(
    events: Sequence[Event] | Sequence[Sequence[Event]],
    classes: Sequence[str],
    sample_rate: int,
    capacity: int | None = None,
) -> References:
    """Events as arrays, which `jit`, `vmap` and `pmap` can take: `[events]`, or `[clips, events]`.

    Lists are padded to the longest, or to `capacity`, with which every batch has one shape.
    """
    one_clip = all(isinstance(event, Event) for event in events)
    clips: Sequence = [events] if one_clip else events
    longest = max(map(len, clips))
    if capacity is not None and longest > capacity:
        raise UsageError(f"{longest} events do not fit a capacity of {capacity}")
    table = np.full((len(clips), capacity or longest, 3), (0, 0, PADDING), np.int32)
    for rows, clip in zip(table, clips, strict=True):
        for number, event in enumerate(clip):
            rows[number] = _row(event, classes, sample_rate)
    return References(*jnp.moveaxis(table[0] if one_clip else table, -1, 0))


def _row(event: Event, classes: Sequence[str], sample_rate: int) -> tuple[int, int, int]:
    if not isinstance(event, Event):
        raise UsageError(f"events must be a list of Event, or one list a clip; found {event!r}")
    if event.label not in classes:
        raise UsageError(f"the model has no class {event.label!r}: {', '.join(classes)}")
    latest = samples_to_seconds(LAST_SAMPLE, sample_rate)
    if not 0 <= event.onset <= event.offset <= latest:
        raise UsageError(f"an event must keep 0 <= onset <= offset <= {latest:.0f} s, not {event}")
    onset, offset = (seconds_to_samples(time, sample_rate) for time in event[:2])
    return onset, offset, classes.index(event.label)
