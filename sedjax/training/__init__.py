"""From example sounds to a model: one loop for every detector, or a loop of one's own."""

from sedjax.training.runs import calibrate, train
from sedjax.training.setup import Setup, prepare
from sedjax.training.step import TrainState, draw_batch, init_state, train_step

__all__ = [
    "Setup",
    "TrainState",
    "calibrate",
    "draw_batch",
    "init_state",
    "prepare",
    "train",
    "train_step",
]
