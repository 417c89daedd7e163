"""Detection over many files: in parallel, in shares, and resumable."""

from sedjax.archive.outputs import Status
from sedjax.archive.run import detect_files
from sedjax.archive.shards import Shard

__all__ = ["Shard", "Status", "detect_files"]
