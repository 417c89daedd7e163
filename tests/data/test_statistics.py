import itertools

import numpy as np
import pytest

from sedjax import Event, open_audio, train
from sedjax.data.statistics import LONGEST_SECONDS, clip_statistics, recording_statistics
from sedjax.detectors import Causal
from sedjax.errors import UsageError
from sedjax.events import DataStatistics
from sedjax.io.recordings import Labelled
from sedjax.networks.stream_net import StreamNet
from sedjax.training import Setup
from tests import tiny

BANDS = [(1000, 200), (8000, 3000), (44_100, 1000), (44_100, 15_000), (384_000, 110_000)]
LENGTHS = [[0.005], [0.05], [0.05, LONGEST_SECONDS], [0.3], [1.0], [LONGEST_SECONDS]]
SURVEYS = [
    DataStatistics(*band, seconds, spread)
    for band, seconds, spread in itertools.product(BANDS, LENGTHS, [None, 0.0, 20.0])
]


def padded(hertz, seconds, rate):
    return open_audio(np.pad(tiny.tone(hertz, seconds, rate), rate // 4), rate)


def suited(survey, **given):
    return Causal(**given).configured(lambda: survey)


@pytest.mark.parametrize(("rate", "hertz"), BANDS)
def test_clips_are_measured_at_their_own_rates_without_their_quiet_ends(rate, hertz):
    clips = {"click": [padded(hertz, 0.05, rate)], "hum": [padded(100, 2, 1000)] * 30}
    survey = clip_statistics(clips)
    assert (survey.sample_rate, survey.hertz) == (rate, pytest.approx(hertz, rel=0.05))
    assert survey.seconds == pytest.approx([0.05, 2], abs=0.003)


def test_a_sound_of_minutes_counts_as_long_and_silence_as_nothing():
    long, silent = padded(100, 200, 1000), open_audio(np.zeros(900), 1000)
    survey = clip_statistics({"long": [silent, long], "silent": [silent], "none": []})
    assert survey.seconds == pytest.approx([LONGEST_SECONDS], abs=0.3)
    assert clip_statistics({"silent": [silent]}) is None


def test_recordings_are_measured_within_their_labels():
    audio = np.concatenate([tiny.tone(1800, 1), tiny.tone(900, 0.1), tiny.tone(300, 100)])
    events = [Event(1, 1.1, "short"), Event(1.1, 101, "long")]
    survey = recording_statistics([Labelled(open_audio(audio, tiny.RATE), events)])
    assert survey.hertz == pytest.approx(900, rel=0.05)
    assert survey.seconds == pytest.approx([0.1, LONGEST_SECONDS])


def test_the_settings_hold_every_sounds_band_and_resolve_its_length():
    for survey in SURVEYS:
        detector = suited(survey).pipeline
        assert 2 * survey.hertz < detector.sample_rate <= max(2 * survey.sample_rate, 4000)
        assert detector.frontend.resolution <= max(min(survey.seconds), 0.05) / 3
        assert detector.wait <= detector.network.delay * detector.sample_rate + 0.5


@pytest.mark.parametrize(
    ("name", "usual", "extreme"),
    [
        ("delay", [0.05, 0.1, 0.5, 5], [0.002, 0.003, 0.005, 0.01, 0.02, 30, 60]),
        ("resolution", [0.002, 0.003, 0.005, 0.01, 0.05, 0.1, 0.256], []),
        ("sample_rate", [4000, 11_025, 22_050, 44_100, 384_000], []),
        ("layers", [1, 2, 3, 4, 10], []),
        ("bands", [16, 20, 40, 128, 256], []),
        ("window", [0.032, 0.064], [0.002, 0.01, 0.512]),
    ],
)
def test_any_one_setting_is_kept_or_if_extreme_is_refused_by_its_name(name, usual, extreme):
    for survey, value in itertools.product(SURVEYS, usual + extreme):
        try:
            assert tiny.settings(suited(survey, **{name: value}), name) == (value,)
        except UsageError as error:
            assert value in extreme and str(error).startswith(name), (survey, value, error)


def test_the_preset_and_the_sounds_decide_only_what_the_user_left_open(monkeypatch):
    def stop(setup):
        raise InterruptedError(setup)

    monkeypatch.setattr(Setup, "fingerprint", stop)
    clips = {"bat": [padded(110_000, 0.05, 384_000)]}
    mine = Causal(resolution=0.005, steps=30, channels=128, speed=1.25)
    with pytest.raises(InterruptedError) as stopped:
        train(clips, detector=mine, preset="quick", settings={"delay": 0.07})
    (setup,) = stopped.value.args
    assert tiny.settings(setup, "sample_rate", "stem_channels") == (384_000, 16)
    assert tiny.settings(setup, "resolution", "delay", "steps") == (0.005, 0.07, 30)
    assert tiny.settings(setup, "channels", "speed") == (128, 1.25)
    assert len(setup.data_set.clips["bat"][0]) == 211_200


def test_a_choice_is_a_value_however_it_was_given():
    by_part = Causal().with_parts(network=StreamNet(0, dropout=0.5))
    for survey in SURVEYS[:3]:
        one, other = by_part.configured(lambda survey=survey: survey), suited(survey, dropout=0.5)
        assert (one.pipeline, one.recipe) == (other.pipeline, other.recipe)
        assert suited(survey, dropout=None) == suited(survey)
    assert Causal(bands=64) == Causal()
