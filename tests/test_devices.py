"""Which environments start several hosts, and two real processes on loopback."""

import json
import os
import socket
import subprocess
import sys
from functools import partial
from pathlib import Path

import jax
import pytest
from numpy.testing import assert_allclose

import sedjax
from sedjax import devices
from sedjax.detectors import DETECTORS
from sedjax.errors import UsageError
from tests import tones, two_hosts

BY_HAND = {devices.ADDRESS: "127.0.0.1:1234", devices.HOSTS: "2", devices.HOST: "1"}


@pytest.mark.parametrize(
    "environment",
    [
        {},
        {"SLURM_JOB_ID": "7", "SLURM_NTASKS": "8", "SLURM_PROCID": "0"},
        {"SLURM_JOB_ID": "7", "SLURM_NTASKS": "8", "SLURM_STEP_NUM_TASKS": "1"},
        {"SLURM_STEP_NUM_TASKS": "8", devices.HOSTS: "1"},
    ],
    ids=["plain", "batch script", "one task", "opted out"],
)
def test_a_process_on_its_own_waits_for_nobody(environment):
    assert devices.cluster(environment) is None


def test_an_address_given_by_hand_wins_and_turns_detection_off():
    assert devices.cluster(BY_HAND | {"SLURM_STEP_NUM_TASKS": "8"}) == {
        "cluster_detection_method": "deactivate",
        "coordinator_address": "127.0.0.1:1234",
        "num_processes": 2,
        "process_id": 1,
    }


@pytest.mark.parametrize("name", BY_HAND)
def test_a_missing_or_wrong_variable_is_named(name):
    without = {key: value for key, value in BY_HAND.items() if key != name}
    for environment in (without, without | {name: "x"}):
        with pytest.raises(UsageError, match=name):
            devices.cluster(environment)
    with pytest.raises(UsageError, match="counts from 0"):
        devices.cluster(BY_HAND | {devices.HOST: "2"})


def test_a_batch_takes_the_most_devices_that_share_it_evenly(monkeypatch):
    assert [devices.sharing_evenly(size) for size in (8, 9, 10, 7)] == [4, 3, 2, 1]
    monkeypatch.setattr(jax, "process_count", lambda: 2)
    with pytest.raises(UsageError, match=r"9 at a time .* 2 processes"):
        devices.sharing_evenly(9)


@pytest.fixture(scope="module")
def hosts(tone_folders, tmp_path_factory):
    """Each process's own folder, output and messages. One starts as under Slurm, one by hand."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    address = f"127.0.0.1:{port}"
    slurm = {"SLURM_JOB_ID": "7", "SLURM_STEP_NODELIST": "127.0.0.1", "SLURM_PROCID": "0"}
    slurm |= {"SLURM_NTASKS": "2", "SLURM_STEP_NUM_TASKS": "2", "SLURM_LOCALID": "0"}
    slurm |= {"JAX_COORDINATOR_PORT": str(port), "JAX_COORDINATOR_BIND_ADDRESS": address}
    common = {name: value for name, value in os.environ.items() if "_proxy" not in name.lower()}
    common |= {"PYTHONPATH": str(Path(__file__).parents[1]), "JAX_PLATFORMS": "cpu"}
    folders, processes = [tmp_path_factory.mktemp("host") for _ in range(2)], []
    try:
        for number, own in enumerate([slurm, BY_HAND | {devices.ADDRESS: address}]):
            folder, line = folders[number], [sys.executable, "-m", "tests.two_hosts", tone_folders]
            env = common | own | {"JAX_NUM_CPU_DEVICES": str(2 + number)}  # they may differ
            with (folder / "out").open("w") as out, (folder / "err").open("w") as err:
                processes.append(
                    subprocess.Popen(line, env=env, cwd=folder, stdout=out, stderr=err)
                )
        for process, folder in zip(processes, folders, strict=True):
            assert process.wait(timeout=600) == 0, (folder / "err").read_text()
    finally:
        for process in processes:
            process.kill()
    return folders


def noted(folder):
    return json.loads((folder / "notes.json").read_text())


def test_two_hosts_train_as_one_does_across_an_interruption(hosts, tone_model):
    first, second = map(noted, hosts)
    assert first["axis sizes"] == second["axis sizes"] == [4]
    assert first["resumed steps"] == second["resumed steps"] == [150, 250, 300]
    model = sedjax.load(hosts[0] / "model", two_hosts.watched())
    jax.tree.map(partial(assert_allclose, rtol=1e-4, atol=1e-5), model.weights, tone_model.weights)
    assert model.record.training["validation"] == tone_model.record.training["validation"]


def test_two_hosts_sweep_as_one_does(hosts, run, tone_folders, tmp_path, monkeypatch):
    monkeypatch.setitem(DETECTORS, "tones", tones.ToneDetector)
    alone = run("sweep", hosts[0] / "model", tone_folders, "--out", tmp_path, *two_hosts.SWEEP)
    assert (hosts[0] / "sweep/sweep.csv").read_text() == (tmp_path / "sweep.csv").read_text()
    assert (hosts[0] / "out").read_text() == alone.out


def test_the_first_host_alone_writes_and_reports(hosts):
    assert {path.name for path in hosts[1].iterdir()} == {"out", "err", "notes.json"}
    assert (hosts[1] / "out").read_text() == ""
    for message in ("resuming after step 100", "wrote model", "wrote sweep"):
        assert [message in (host / "err").read_text() for host in hosts] == [True, False]


def test_what_stops_one_host_stops_both(hosts):
    for host in hosts:
        assert noted(host)["exits"] == {"in the way": 1, "other seeds": 1, "train": 0, "sweep": 0}
        messages = (host / "err").read_text()
        assert "is a file, and a folder" in messages and "not given the same" in messages
