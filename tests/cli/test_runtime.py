import os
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
