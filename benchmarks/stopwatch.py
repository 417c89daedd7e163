"""Run a command, and print its seconds and peak bytes.

A child's peak starts from its parent's, so the parent must be as small as this one.
"""

import resource
import subprocess
import sys
import time


def peak_bytes(who: int) -> int:
    return resource.getrusage(who).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


if __name__ == "__main__":
    start = time.perf_counter()
    status = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL)
    print(time.perf_counter() - start, peak_bytes(resource.RUSAGE_CHILDREN))
    sys.exit(status)
