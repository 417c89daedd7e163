import numpy as np

from sedjax import events


def test_seconds_and_samples_are_exact_after_a_day():
    samples = 86_400 * 44_100 + np.arange(200)
    seconds = events.samples_to_seconds(samples, 44_100).tolist()
    assert [events.seconds_to_samples(time, 44_100) for time in seconds] == samples.tolist()


def test_frames_are_counted_by_their_centres():
    centres = events.frames_to_samples(np.arange(10), 7)
    assert centres.tolist() == list(range(0, 70, 7))
    for samples in range(60):
        assert events.samples_to_frames(samples, 7) == np.sum(centres < samples)
