import itertools
import math

import pytest

from sedjax import open_audio, train
from sedjax.config import flattened, settings_of
from sedjax.detectors import Causal
from sedjax.errors import UsageError
from sedjax.events import DataStatistics
from sedjax.networks.stream_net import StreamNet
from sedjax.training import Setup, prepare
from tests import tiny


def survey_of(rate, hertz, seconds, gap=math.inf, spread=None):
    band = hertz / 2, min(1.5 * hertz, rate / 2)
    return DataStatistics(rate, band, (hertz, hertz), seconds, gap, spread)


BANDS = [(4000, 1000), (8000, 3000), (44_100, 1000), (44_100, 15_000), (384_000, 110_000)]
LENGTHS = [[0.005], [0.05], [0.05, 30], [0.3], [1.0], [30]]
SURVEYS = [survey_of(*band, seconds) for band, seconds in itertools.product(BANDS, LENGTHS)]
FLIES, WHALES = survey_of(2500, 300, [0.012], 0.027), survey_of(2000, 20, [1, 9], 6)
SLOWEST = survey_of(100, 0.5, [60])


def suited(survey, **given):
    return Causal(**given).configured(lambda band: survey)


@pytest.mark.parametrize("survey", [*SURVEYS, FLIES, WHALES, SLOWEST])
def test_the_settings_hold_a_sounds_band_and_resolve_its_length_and_its_gaps(survey):
    detector = suited(survey).pipeline
    low, high = detector.band
    assert low < survey.core[0] < high <= detector.sample_rate / 2 <= survey.sample_rate / 2
    assert detector.frontend.resolution <= min(*survey.seconds, survey.gap / 2) / 3
    assert detector.separation < survey.gap
    assert detector.wait <= detector.network.delay * detector.sample_rate + 0.5


@pytest.mark.parametrize("speed", [1 / 64, 8])
@pytest.mark.parametrize(
    "survey", [survey_of(64_000, 3000, [0.07, 0.2], 0.1), survey_of(96_000, 4000, [1.1], spread=4)]
)
def test_the_same_sounds_at_another_speed_get_the_same_settings_in_samples(survey, speed):
    rate, band, core, seconds, gap, spread = survey
    band, core = (tuple(speed * hertz for hertz in pair) for pair in (band, core))
    moved = DataStatistics(
        round(speed * rate), band, core, [each / speed for each in seconds], gap / speed, spread
    )
    one, other = (flattened(settings_of(suited(each))) for each in (survey, moved))
    powers = {
        "sample_rate": 1,
        "low_hz": 1,
        "high_hz": 1,
        "resolution": -1,
        "window": -1,
        "delay": -1,
    }
    for path, value in one.items():
        power = powers.get(path.rpartition(".")[2])
        assert other[path] == (pytest.approx(value * speed**power, rel=1e-9) if power else value)


def test_a_given_band_sets_the_rate_and_is_refused_where_it_cannot_be():
    clips = {"bat": [open_audio(tiny.tone(20_000, 0.05, 384_000), 384_000)]}
    pipeline = prepare(clips, band=(15_000, 30_000)).pipeline
    assert (pipeline.band, pipeline.sample_rate) == ((15_000, 30_000), 64_000)
    with pytest.raises(UsageError, match="the sounds end at 192000 Hz"):
        prepare(clips, band=(200_000, 300_000))
    with pytest.raises(UsageError, match="low_hz under high_hz"):
        prepare(clips, band=(30_000, 15_000))
    with pytest.raises(UsageError, match="seed-cnn takes no band"):
        prepare(clips, detector="seed-cnn", band=(100, 2000))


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
    clips = {"bat": [open_audio(tiny.tone(110_000, 0.55, 384_000), 384_000)]}
    mine = Causal(resolution=0.005, steps=30, channels=128, speed=1.25)
    with pytest.raises(InterruptedError) as stopped:
        train(clips, detector=mine, preset="quick", settings={"delay": 0.07})
    (setup,) = stopped.value.args
    assert tiny.settings(setup.pipeline, "sample_rate", "stem_channels") == (384_000, 16)
    assert tiny.settings(setup, "resolution", "delay", "steps") == (0.005, 0.07, 30)
    assert tiny.settings(setup, "channels", "speed") == (128, 1.25)
    assert len(setup.data_set.clips["bat"][0]) == 211_200


def test_a_choice_is_a_value_however_it_was_given():
    by_part = Causal().with_parts(network=StreamNet(0, dropout=0.5))
    for survey in SURVEYS[:3]:
        one, other = (
            by_part.configured(lambda band, survey=survey: survey),
            suited(survey, dropout=0.5),
        )
        assert (one.pipeline, one.recipe) == (other.pipeline, other.recipe)
        assert suited(survey, dropout=None) == suited(survey)
    assert Causal(bands=64) == Causal()
