"""Print the hardware and versions as JSON. It is a process of its own, as JAX claims a device."""

import json
import os
import platform
import re
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import jax

PACKAGES = "sedjax jax jaxlib flax optax numpy scipy torch librosa onnxruntime onnxruntime-gpu"


def processor() -> str:
    table = Path("/proc/cpuinfo")
    text = table.read_text() if table.exists() else ""
    name = re.search(r"model name\s*: (.*)", text)
    return (name[1] if name else platform.machine()) + " with AVX-512" * ("avx512f" in text)


def installed(package: str) -> str | None:
    try:
        return version(package)
    except PackageNotFoundError:
        return None


if __name__ == "__main__":
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    versions = {name: found for name in PACKAGES.split() if (found := installed(name))}
    machine = {
        "processor": processor(),
        "cores": cores,
        "gigabytes": round(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30),
        "backend": jax.default_backend(),
        "accelerators": [d.device_kind for d in jax.local_devices() if d.platform != "cpu"],
        "versions": {"Python": platform.python_version()} | versions,
    }
    print(json.dumps(machine))
