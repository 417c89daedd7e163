import os
import shutil
import tempfile
from dataclasses import dataclass
from unittest import mock

import pytest
from hypothesis import settings
from jaxtyping import install_import_hook

from tests import shapes

PURE_PACKAGES = ("features", "detection", "networks", "scenes", "detectors")

# JAX reads these when it is imported. `start_jax` leaves values that are already there.
os.environ["JAX_NUM_CPU_DEVICES"] = "4"
os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
os.environ["JAX_COMPILATION_CACHE_DIR"] = COMPILED = tempfile.mkdtemp(prefix="sedjax-compiled-")

install_import_hook([f"sedjax.{name}" for name in PURE_PACKAGES], f"{shapes.__name__}.check")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def pytest_unconfigure():
    shutil.rmtree(COMPILED, ignore_errors=True)


@pytest.fixture(autouse=True)
def own_environment():
    """What a command sets in the environment ends with its test."""
    with mock.patch.dict(os.environ):
        yield


@dataclass
class Outcome:
    code: int
    out: str
    err: str


@pytest.fixture
def run(capsys):
    """Run a `sedjax` command in this process."""
    from sedjax.cli import main

    def run_command(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return Outcome(stop.value.code, *capsys.readouterr())

    return run_command


@pytest.fixture(scope="session")
def clip_folders(tmp_path_factory):
    """`<class>/<number>.wav`: eight clips of each procedural sound, at 16 kHz. Do not change."""
    from sedjax.io.audio import write_audio
    from sedjax.scenes import procedural_clips

    root = tmp_path_factory.mktemp("clips")
    for label, sounds in procedural_clips(8, 16_000, seed=0).items():
        for number, sound in enumerate(sounds):
            write_audio(root / label / f"{number}.wav", sound, 16_000)
    return root


@pytest.fixture(scope="session")
def model(clip_folders):
    """A `seed-cnn` that knows the six sounds of `clip_folders`."""
    import sedjax

    return sedjax.train(
        clip_folders, detector="seed-cnn", settings={"steps": 200, "batch_size": 32}
    )


@pytest.fixture(scope="session")
def model_folder(model, tmp_path_factory):
    """`model`, saved. Copy it before changing it."""
    path = tmp_path_factory.mktemp("saved") / "model"
    model.save(path)
    return path


@pytest.fixture(params=["cpu", "plain"])
def lowering(request):
    """Run the test with the CPU's kernels, and then with the forms that accelerators take."""
    from sedjax.networks.kernels import cpu_kernels

    with cpu_kernels(request.param == "cpu"):
        yield request.param


@pytest.fixture
def use_devices(monkeypatch):
    """A function that leaves sedjax the first so many of the four devices."""
    import jax

    devices = jax.local_devices()

    def use(count):
        monkeypatch.setattr(jax, "local_device_count", lambda: count)
        monkeypatch.setattr(jax, "local_devices", lambda: devices[:count])

    return use


@pytest.fixture(scope="session")
def tone_folders(tmp_path_factory):
    """Class folders of `tones.CLIPS`. Do not change."""
    from tests import tones

    return tones.write_folders(tmp_path_factory.mktemp("tones"), tones.CLIPS)


@pytest.fixture(scope="session")
def tone_model(tone_folders):
    """A model of `tones.ToneDetector`, which is quick to train and to run."""
    import sedjax
    from tests import tones

    return sedjax.train(tone_folders, detector=tones.ToneDetector())


@pytest.fixture(scope="session")
def causal_model():
    """A `causal` that knows the two pitches of `tiny`."""
    import sedjax
    from tests import tiny, tiny_causal

    return sedjax.train(tiny.sources(), settings=tiny_causal.SETTINGS)


@pytest.fixture(scope="session")
def causal_folder(causal_model, tmp_path_factory):
    """`causal_model`, saved. Copy it before changing it."""
    path = tmp_path_factory.mktemp("saved") / "causal"
    causal_model.save(path)
    return path
