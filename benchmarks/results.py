"""What a run measures, and its JSON file."""

import json
import statistics
import sys
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from sedjax.io.atomic import whole_file

OURS = "sedjax"


class Setup(NamedTuple):
    """What a row may ask about the run."""

    smoke: bool
    on_cpu: bool
    compile: bool  # whether peers may use torch.compile
    cache: Path  # made-up files and models, kept between runs
    scoring_peers: Path | None


@dataclass
class Timing:
    name: str
    seconds: list[float]
    is_peer: bool = False  # else sedjax in another way, or a point of reference
    how: str = ""
    compiling: float | None = None  # the first call less the median
    memory: int | None = None  # bytes at the peak: what a call adds, or all of a command's
    difference: float | None = None  # from sedjax's output

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)


@dataclass
class Result:
    """sedjax's is the first of the timings. Amounts are those of one timed unit of work."""

    timings: list[Timing]
    audio_seconds: float | None = None
    flops: float | None = None
    bytes_moved: float | None = None
    part: str = ""  # where a row gives several results
    row: str = ""
    error: str = ""
    details: dict[str, Any] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return f"{self.row}, {self.part}" if self.part else self.row

    @property
    def best_peer(self) -> Timing | None:
        peers = (timing for timing in self.timings if timing.is_peer)
        return min(peers, key=lambda timing: timing.median, default=None)

    @classmethod
    def from_json(cls, values: dict[str, Any]) -> Result:
        return cls(**values | {"timings": [Timing(**each) for each in values["timings"]]})


class Results:
    """Those of an earlier run stay, if it had the same hardware and versions."""

    def __init__(self, path: Path, machine: dict[str, Any], order: list[str]) -> None:
        self.path, self.machine = path, machine
        self._rows: dict[str, list[Result]] = {name: [] for name in order}
        if not path.exists():
            return
        earlier = json.loads(path.read_text())
        if earlier["machine"] != machine:
            aside = path.replace(path.with_suffix(".earlier.json"))
            print(
                f"the hardware or versions changed; moved the results to {aside}", file=sys.stderr
            )
            return
        for result in map(Result.from_json, earlier["results"]):
            self._rows.get(result.row, []).append(result)

    @property
    def all(self) -> list[Result]:
        return [result for results in self._rows.values() for result in results]

    def replace(self, row: str, results: list[Result]) -> None:
        self._rows[row] = results
        content = {"machine": self.machine, "results": [asdict(result) for result in self.all]}
        with whole_file(self.path) as draft:
            draft.write_text(json.dumps(content, indent=1) + "\n")
