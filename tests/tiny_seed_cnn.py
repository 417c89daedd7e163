"""Settings of a `seed-cnn` that is quick to compile, for the sounds of `tiny`."""

from tests import tiny

SETTINGS = {
    "sample_rate": tiny.RATE,
    "window": 64,
    "hop": 32,
    "fft": 64,
    "bands": 16,
    "patch": 16,
    "floor_block": 16,
    "floor_reach": 128,
    "isolated": 64,
    "box": 32,
    "hold_off": 32,
    "steps": 60,
    "batch_size": 9,
}
