"""Tell a callback and TensorBoard how training goes, and validate now and then for them."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Self

from sedjax.detectors import Weights
from sedjax.training.setup import Setup

VALIDATIONS = 5  # in a run, with the one at its end
MEASURES = "f1", "precision", "recall", "false_alarms"

type Callback = Callable[[dict[str, Any]], object]


class Monitor:
    """Validation changes nothing in the model, so it is done only if someone is told of it."""

    def __init__(
        self,
        setup: Setup,
        done: int,
        progress: Callable[[int, int], None],
        callback: Callback | None,
        log: Path | None,
    ) -> None:
        self._setup, self._progress, self._callback = setup, progress, callback
        self._done, self._total = done, sum(phase.steps for phase in setup.phases)
        self._writer = None
        if log is not None:
            from tensorboardX import SummaryWriter  # slow to import

            # TensorBoard hides what an earlier run in the folder wrote from this step on.
            self._writer = SummaryWriter(str(log.absolute()), purge_step=done + 1)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._writer:
            self._writer.close()

    def watch(self, row: Mapping[str, Any], weights: Weights) -> None:
        """Take a row of the history. The last one is reported with the model's own figures."""
        before, self._done = self._done, row["step"]
        self._progress(self._done, self._total)
        if self._done < self._total and (self._callback or self._writer):
            is_due = before * VALIDATIONS // self._total < self._done * VALIDATIONS // self._total
            self.report(row, self._setup.validate(weights)[1] if is_due else None)

    def report(self, row: Mapping[str, Any], validation: Mapping[str, Any] | None) -> None:
        metrics = dict(row) | {f"validation_{m}": validation[m] for m in MEASURES if validation}
        if self._writer:
            for name in metrics.keys() - {"phase", "step"}:
                self._writer.add_scalar(name.replace("_", "/", 1), metrics[name], row["step"])
            self._writer.flush()
        if self._callback:
            self._callback(metrics)
