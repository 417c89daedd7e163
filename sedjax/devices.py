"""Spreading work over devices and hosts. A host is one process; a `count` is of each host."""

import hashlib
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache, partial
from typing import Any

import jax
import numpy as np
from jax import Array, lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from sedjax.errors import SedjaxError, UsageError
from sedjax.networks.kernels import on_cpu

BATCH_AXIS = "devices"  # a batch is split over this mapped axis
SPLIT, WHOLE = PartitionSpec(BATCH_AXIS), PartitionSpec()
ADDRESS, HOSTS, HOST = "JAX_COORDINATOR_ADDRESS", "JAX_NUM_PROCESSES", "JAX_PROCESS_ID"
PREEMPTION = "jax_enable_preemption_service"
SMALLEST_MESSAGE = 1024  # bytes or indices; sizes double from here, so few programs are compiled


def available() -> int:
    """How many devices every host has."""
    each = (len(_of_host(host)) for host in range(jax.process_count()))
    return min(jax.local_device_count(), *each)


def sharing_evenly(size: int) -> int:
    """The most devices on each host that `size` items divide evenly among."""
    hosts = jax.process_count()
    if size % hosts:
        raise UsageError(
            f"a batch that goes through {size} at a time cannot be shared by {hosts} processes; "
            "change the batch size or their number"
        )
    return max(count for count in range(1, available() + 1) if size % (hosts * count) == 0)


def parallel(function: Callable[..., Any], count: int) -> Callable[..., Any]:
    """Map the first axis of every argument over `count` devices.

    Each host passes and gets its own rows, and the axis `BATCH_AXIS` spans all hosts.
    """
    if jax.process_count() > 1:
        _connect(count)
    return _pmap(function, count)


def replicate(tree: Any, count: int) -> Any:
    """A copy on each device, as an argument for `parallel` that is sent only once."""
    if on_cpu():  # its devices share memory that JAX has aligned, but would each copy NumPy's
        tree = jax.device_put(tree)
    copies = jax.tree.map(lambda leaf: np.broadcast_to(leaf, (count, *np.shape(leaf))), tree)
    return jax.device_put(copies, NamedSharding(_local_mesh(count), SPLIT))


def first_copy(tree: Any) -> Any:
    """What the first device holds of a replicated tree, on the host."""
    return jax.tree.map(lambda leaf: np.asarray(leaf.addressable_data(0))[0], tree)


def split_batch(function: Callable[[Any, Any], Any], count: int) -> Callable[[Any, Any], Any]:
    """Compile `function(common, batch)` once, to run on a part of the batch on each device.

    It involves no other host, and threads may call it at the same time.
    """
    if count == 1:
        return jax.jit(function)
    specs: dict[str, Any] = {"in_specs": (WHOLE, SPLIT), "out_specs": SPLIT, "check_vma": False}
    return jax.jit(jax.shard_map(function, mesh=_local_mesh(count), **specs))


def in_common(tree: Any, count: int) -> Any:
    """The first argument for `split_batch`, sent only once."""
    return tree if count == 1 else jax.device_put(tree, NamedSharding(_local_mesh(count), WHOLE))


def parts(tree: Any) -> list[Any]:
    """Each device's part of a result of `split_batch`, where it lies."""
    leaves, structure = jax.tree.flatten(tree)
    shards = zip(*(leaf.addressable_shards for leaf in leaves), strict=True)
    return [jax.tree.unflatten(structure, [shard.data for shard in part]) for part in shards]


def fetch(tree: Any, indices: np.ndarray) -> Any:
    """These elements of each flattened array. An accelerator keeps the rest to itself."""
    if on_cpu():
        return jax.tree.map(lambda leaf: np.asarray(leaf).take(indices), tree)
    taken = jax.device_get(_take(tree, _padded(indices, len(indices))))
    return jax.tree.map(lambda leaf: leaf[: len(indices)], taken)


@jax.jit
def _take(tree: Any, indices: Array) -> Any:
    return jax.tree.map(lambda leaf: leaf.ravel()[indices], tree)


def join_hosts() -> None:
    """Connect to the job's other processes, if the environment tells of any. Call it first."""
    if (arguments := cluster(os.environ)) and not jax.distributed.is_initialized():
        if PREEMPTION.upper() not in os.environ:  # it takes SIGTERM, and we never ask it for news
            jax.config.update(PREEMPTION, False)
        try:
            jax.distributed.initialize(**arguments)
        except (ValueError, RuntimeError) as error:
            raise SedjaxError(f"cannot join the job's other processes: {error}") from None
        _connect(1)


def cluster(environment: Mapping[str, str]) -> dict[str, Any] | None:
    """The arguments for `jax.distributed.initialize`, or None for a process on its own.

    They always name a method, as JAX would otherwise try each and may ask a cloud's metadata.
    """

    def number(name: str) -> int:
        if not environment.get(name, "").isdecimal():
            raise UsageError(f"to run on several hosts, set {name} to a whole number")
        return int(environment[name])

    if environment.get(HOSTS) == "1":
        return None
    # SLURM_NTASKS would also count tasks that a batch script reserves and never starts.
    if "SLURM_STEP_NUM_TASKS" in environment and HOSTS not in environment:
        tasks = number("SLURM_STEP_NUM_TASKS")
        return {"cluster_detection_method": "slurm", "num_processes": tasks} if tasks > 1 else None
    if not environment.get(ADDRESS) and HOSTS not in environment:
        return None
    if not environment.get(ADDRESS, "").partition(":")[2].rpartition(":")[2].isdecimal():
        raise UsageError(f"to run on several hosts, set {ADDRESS} to the first one's HOST:PORT")
    if number(HOST) >= number(HOSTS):
        raise UsageError(f"{HOST} counts from 0, and must be less than {HOSTS}")
    return {
        "cluster_detection_method": "deactivate",
        "coordinator_address": environment[ADDRESS],
        "num_processes": number(HOSTS),
        "process_id": number(HOST),
    }


def is_first_host() -> bool:
    """The one that writes."""
    return jax.process_index() == 0


def gather(message: bytes) -> list[bytes]:
    """Every host's message, once all have called this."""
    if jax.process_count() == 1:
        return [message]
    lengths = _stack_hosts(np.array([len(message)], np.int32))[:, 0]
    rows = _stack_hosts(_padded(np.frombuffer(message, np.uint8), int(lengths.max())))
    return [row[:length].tobytes() for row, length in zip(rows, lengths, strict=True)]


def sum_over_hosts(counts: np.ndarray) -> np.ndarray:
    each = [np.frombuffer(message, counts.dtype) for message in gather(counts.tobytes())]
    return np.sum(each, axis=0).reshape(counts.shape)


def require_same(what: str, settings: Any, arrays: Any = ()) -> None:
    """Refuse to go on if the hosts differ, as they would mix unrelated results or wait for ever."""
    if jax.process_count() == 1:
        return
    digest = hashlib.sha256(ascii(settings).encode())
    for leaf in jax.tree.leaves(arrays):
        digest.update(np.asarray(leaf).tobytes())
    if len(set(gather(digest.digest()))) > 1:
        raise SedjaxError(f"the job's processes were not given the same {what}")


@contextmanager
def failing_together() -> Iterator[None]:
    """If the block fails on one host it fails on all, which would otherwise wait for that one."""
    try:
        yield
    except (SedjaxError, OSError) as error:
        gather(f"process {jax.process_index()}: {error}".encode(errors="backslashreplace"))
        raise
    if failure := next(filter(None, gather(b"")), None):
        raise SedjaxError(failure.decode())


def _pmap(function: Callable[..., Any], count: int) -> Callable[..., Any]:
    chosen = _of_every_host(count)  # given their number, pmap lets hosts differ in what they have
    return jax.pmap(function, BATCH_AXIS, devices=chosen, axis_size=len(chosen))


@cache
def _connect(count: int) -> None:
    """A first exchange, before compiling leaves the hosts too far apart to find each other.

    The CPU's transport announces it on standard output, which is for results.
    """
    output = os.dup(1)
    os.dup2(2, 1)
    try:
        _pmap(partial(lax.psum, axis_name=BATCH_AXIS), count)(np.ones(count)).block_until_ready()
    finally:
        os.dup2(output, 1)
        os.close(output)


def _stack_hosts(row: np.ndarray) -> np.ndarray:
    mesh = Mesh(np.array(_of_every_host(1)), (BATCH_AXIS,))
    rows = jax.make_array_from_process_local_data(NamedSharding(mesh, SPLIT), row[None])
    return np.asarray(_to_every_device(mesh)(rows).addressable_data(0))


@cache
def _to_every_device(mesh: Mesh) -> Callable[[Array], Array]:
    return jax.jit(lambda rows: rows, out_shardings=NamedSharding(mesh, WHOLE))


def _padded(values: np.ndarray, least: int) -> np.ndarray:
    return np.pad(values, (0, max(SMALLEST_MESSAGE, 1 << least.bit_length()) - len(values)))


def _of_every_host(count: int) -> list[Any]:
    return [each for host in range(jax.process_count()) for each in _of_host(host)[:count]]


def _of_host(host: int) -> list[Any]:
    return [device for device in jax.devices() if device.process_index == host]


def _local_mesh(count: int) -> Mesh:
    return Mesh(np.array(jax.local_devices()[:count]), (BATCH_AXIS,))
