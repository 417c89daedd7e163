"""Detection over many files: in parallel, in shares, and resumable."""

from sedjax.archive.outputs import Status
from sedjax.archive.recordings import Shard
from sedjax.archive.run import detect_files

__all__ = ["Shard", "Status", "detect_files"]
