"""What each of the two processes in `test_devices.py` does, in a working folder of its own."""

import dataclasses
import json
import sys
from contextlib import suppress
from pathlib import Path
from unittest import mock

import jax

import sedjax
from sedjax import devices
from sedjax.cli import main
from sedjax.detectors import DETECTORS
from sedjax.devices import BATCH_AXIS
from sedjax.training.checkpoints import Checkpoints
from tests import tones

SWEEP = ("--scenes", "5", "--duration", "10", "--events", "4", "--snr", "clean,0", "--keep", "1")
AXIS_SIZES = set()


class Watched(tones.ToneRecipe):
    def _loss(self, *arguments):
        AXIS_SIZES.add(jax.lax.axis_size(BATCH_AXIS))
        return super()._loss(*arguments)


def watched():
    return dataclasses.replace(tones.ToneDetector(), recipe=Watched())


def command(*arguments):
    try:
        main(list(arguments))
    except SystemExit as stop:
        return stop.code


def interrupt(done, total):
    raise KeyboardInterrupt


def work(clips):
    exits, steps, train = {}, [], ("train", clips, "--detector", "tones", "--out")
    Path("notes.json").touch()
    exits["in the way"] = command(*train, "notes.json")
    exits["other seeds"] = command(*train, "model", "--seed", str(jax.process_index()))
    with suppress(KeyboardInterrupt):
        sedjax.train(clips, detector=watched(), out="model", progress=interrupt)

    def save(checkpoints, state, history, save=Checkpoints.save):
        steps.append(history[-1]["step"])
        save(checkpoints, state, history)

    with mock.patch.object(Checkpoints, "save", save):
        exits["train"] = command(*train, "model", "--resume")
    model = devices.gather(bytes(Path("model").resolve()))[0].decode()
    exits["sweep"] = command("sweep", model, clips, "--out", "sweep", *SWEEP)
    notes = {"exits": exits, "axis sizes": sorted(AXIS_SIZES), "resumed steps": steps}
    Path("notes.json").write_text(json.dumps(notes))


if __name__ == "__main__":
    with mock.patch.dict(DETECTORS, tones=watched):
        work(sys.argv[1])
