import os
import subprocess
import sys
from pathlib import Path

from sedjax.cli.runtime import start_jax

CACHE, DEVICES = "JAX_COMPILATION_CACHE_DIR", "JAX_NUM_CPU_DEVICES"


def test_a_users_own_settings_stand():
    os.environ.update({CACHE: "mine", DEVICES: "3"})
    start_jax()
    assert (os.environ[CACHE], os.environ[DEVICES]) == ("mine", "3")

    del os.environ[DEVICES]
    os.environ["XLA_FLAGS"] = "--xla_force_host_platform_device_count=3"
    start_jax()
    assert DEVICES not in os.environ


def test_by_default_programs_are_cached_and_cores_are_devices(tmp_path):
    os.environ.clear()
    os.environ["HOME"] = str(tmp_path)
    start_jax()
    assert Path(os.environ[CACHE]).is_relative_to(tmp_path)
    assert 1 <= int(os.environ[DEVICES]) <= os.cpu_count()


THREE_PROGRAMS_OF_ONE_NAME = """
from sedjax.cli.runtime import start_jax
start_jax()
import jax, numpy
print([jax.jit(jax.numpy.sum)(numpy.ones(size)).item() for size in (2, 3, 4)])
"""


def test_cut_short_cache_entries_heal_in_silence(tmp_path):
    def run():
        command = [sys.executable, "-c", THREE_PROGRAMS_OF_ONE_NAME]
        done = subprocess.run(command, capture_output=True, text=True, timeout=300)
        assert (done.stdout, done.stderr) == ("[2.0, 3.0, 4.0]\n", "")

    os.environ[CACHE] = str(tmp_path)
    run()
    cut, empty, sound = sorted(tmp_path.glob("*sum*-cache"))
    cut.write_bytes(cut.read_bytes()[:100])
    empty.write_bytes(b"")
    written = sound.stat().st_mtime_ns
    run()
    assert min(cut.stat().st_size, empty.stat().st_size) > 100
    assert sound.stat().st_mtime_ns == written


def test_help_imports_no_array_library():
    program = "import sys; sys.modules['numpy'] = None; from sedjax.cli import main; main()"
    assert b"detect" in subprocess.check_output([sys.executable, "-c", program, "--help"])
