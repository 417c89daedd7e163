"""Every kind of label becomes events, time without them, and unknown time."""

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sedjax.data import loading
from sedjax.data.loading import Inputs, Sounds
from sedjax.errors import SedjaxError, UsageError
from sedjax.events import Event, uncovered
from sedjax.io.audio import write_audio
from sedjax.io.labels.weak import read_tags
from sedjax.io.recordings import Tables, open_recordings
from sedjax.training import prepare
from tests import tiny
from tests.tiny import RATE
from tests.tiny_causal import SETTINGS

HEADER = "filename,onset,offset,event_label"


@pytest.fixture
def audio(tmp_path):
    for seed, name in enumerate("abc"):
        write_audio(
            tmp_path / "audio" / f"{name}.wav", 0.1 * tiny.noise(40 * RATE, seed=seed), RATE
        )
    return tmp_path / "audio"


@pytest.fixture
def save(tmp_path):
    def write(name, *lines):
        (path := tmp_path / name).parent.mkdir(exist_ok=True)
        path.write_text("\n".join(lines), "utf-8")
        return path

    return write


def state(recording, time, label):
    def covers(span):
        return span.onset <= time < span.offset and span.label in (label, "")

    if any(map(covers, recording.events)):
        return "event"
    return "unknown" if any(map(covers, recording.ignored)) else "none"


def unlabelled(recordings):
    return {source.name[-5]: [s[:2] for s in spans] for source, spans in recordings.unlabelled}


@given(st.lists(st.tuples(st.integers(0, 30), st.integers(0, 9)), max_size=8))
def test_the_uncovered_time_is_all_that_no_span_holds(places):
    gaps = uncovered([Event(at, at + length, "a") for at, length in places], 25)
    free = set(range(25)).difference(*(range(at, at + length) for at, length in places))
    assert [time for gap in gaps for time in range(int(gap.onset), int(gap.offset))] == sorted(free)


def test_partial_labels_reach_to_the_last_one_and_the_rest_is_unlabelled(audio, save):
    labels = save("labels.csv", HEADER, "a.wav,1,2,dog", "a.wav,5,6,?", "b.wav,3,4,cat")
    (found,) = open_recordings([audio], Tables(labels, ignore=["?"], partial=True))
    states = [state(found.labelled[0], time, "dog") for time in (0, 1.5, 4, 5.5, 7, 39)]
    assert states == ["none", "event", "none", "unknown", "unknown", "unknown"]
    assert unlabelled(found) == {"a": [(6, 40)], "b": [(4, 40)], "c": [(0, 40)]}


def test_spans_say_exactly_what_is_labelled(audio, save):
    labels = save("labels.csv", HEADER, "a.wav,11,12,dog", "a.wav,30,31,dog")
    spans = save("spans.tsv", "filename\tonset\toffset", "a.wav\t10\t20", "b.wav\t0\t5")
    (found,) = open_recordings([audio], Tables(labels, spans=spans))
    a, b = found.labelled
    states = [state(a, time, "dog") for time in (5, 11.5, 15, 25, 30.5)]
    assert states == ["unknown", "event", "none", "unknown", "event"]
    assert [state(b, time, "dog") for time in (1, 6)] == ["none", "unknown"]
    assert unlabelled(found) == {"a": [(0, 10), (20, 40)], "b": [(5, 40)], "c": [(0, 40)]}


def test_a_verdict_speaks_of_its_own_class_and_time_alone(audio, save):
    rows = "a.wav,1,2,dog,yes", "a.wav,5,6,dog,no", "a.wav,8,9,dog,unsure", "b.wav,1,2,dog,yes"
    save("labels/verdicts.csv", f"{HEADER},verdict", *rows, "b.wav,20,21,dog,yes")
    labels = save("labels/whole.csv", HEADER, "b.wav,1.1,2.1,dog").parent
    (found,) = open_recordings([audio], Tables(labels), other_classes=["cat"])
    a, b = found.labelled
    times = 0, 1.5, 5.5, 8.5
    assert [state(a, time, "dog") for time in times] == ["unknown", "event", "none", "unknown"]
    assert {state(a, time, "cat") for time in times} == {"unknown"}
    assert [event[:2] for event in b.events] == [(1.1, 2.1), (20, 21)] and not b.ignored


@pytest.mark.parametrize(("last", "warns"), [(9, True), (33, False)])
def test_labels_that_stop_early_name_the_option(audio, save, caplog, last, warns):
    rows = (f"a.wav,{at},{at + 0.5},dog" for at in np.linspace(1, last, 5))
    open_recordings([audio], Tables(save("labels.csv", HEADER, *rows)))
    assert ("--partial" in caplog.text) == warns


@pytest.mark.parametrize(
    "lines",
    [
        ["filename\tevent_labels", "a.wav\tdog,cat", "b.wav\t"],
        ["\ufeffFilename,Event Labels\r", 'a.wav,"cat, dog,"\r', "b,\r", ""],
        ["a.wav\tdog,cat", "b.wav"],
        ["filename;event_label", "a.wav;dog", "a.wav;cat", "b.wav;NA"],
    ],
)
def test_weak_labels_as_people_save_them(save, lines):
    tags = read_tags(save("weak.tsv", *lines), ["a.wav", "b.wav", "c.wav"])
    assert tags == {"a.wav": {"dog", "cat"}, "b.wav": set()}


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["filename,event_labels", "a.wav,dog,cat"], "line 2.*quotes"),
        (["filename\tevent_labels", "z.wav\tdog"], "line 2: z.wav is not among"),
        (["filename\tevent_labels", "a.wav\t['dog', 'cat']"], "line 2.*commas"),
        (["filename\tduration", "a.wav\t10"], "need the columns"),
        (["filename,label,verdict", "a.wav,dog,no"], "say yes"),
        ([""], "need the columns"),
    ],
)
def test_unclear_weak_labels_are_refused(save, lines, message):
    with pytest.raises(SedjaxError, match=message):
        read_tags(save("weak.tsv", *lines), ["a.wav"])


def test_all_kinds_mix_in_one_data_set(audio, save):
    labels = save("labels.csv", HEADER, "a.wav,1,2,dog", "a.wav,9,10,low")
    weak = save("weak.tsv", "filename\tevent_labels", "a.wav\towl", "b.wav\tcat,dog")
    inputs = Inputs(audio, Tables(labels, weak=weak), tiny.sources(), unlabelled=audio)
    pools, _ = Sounds(inputs).read(RATE, RATE, holds_out=False, pool_samples=10**6, seed=0)
    data_set = pools.read(0).data
    lengths = {label: [len(clip) / RATE for clip in own] for label, own in data_set.clips.items()}
    assert lengths == {"cat": [], "dog": [1], "high": [0.3, 0.6], "low": [1, 0.3, 0.6]}
    assert [[tag.label for tag in each.events] for each in data_set.tagged] == [["cat", "dog"]]
    assert {each.source[-5:] for each in data_set.unlabelled} == {"c.wav"}
    assert sum(len(each.audio) for each in data_set.unlabelled) == 40 * RATE


def test_a_class_whose_events_are_all_silent_is_named(tmp_path, save):
    write_audio(tmp_path / "audio" / "a.wav", np.pad(tiny.tone(600, 1), (0, RATE)), RATE)
    labels = save("labels.csv", HEADER, "a.wav,0,1,low", "a.wav,1.5,2,hush")
    with pytest.raises(SedjaxError, match=r"hush.*add"):
        Sounds(Inputs(tmp_path / "audio", Tables(labels))).read(RATE, RATE, True, None, 0)


@pytest.mark.parametrize(
    "inputs",
    [
        Inputs("d", Tables(partial=True)),
        Inputs("d", Tables("l", partial=True, spans="s")),
        Inputs("d", clips="c"),
    ],
)
def test_options_that_do_not_go_together_are_refused(inputs):
    with pytest.raises(UsageError, match="--"):
        inputs.check()


def test_verdicts_and_spans_beside_the_labels_change_nothing_else(audio, save):
    save("labels/verdicts.csv", f"{HEADER},verdict", "a.wav,30,31,dog,yes", "b.wav,1,2,dog,no")
    spans = save("labels/spans.csv", "filename,onset,offset", "a.wav,0,5")
    labels = save("labels/whole.csv", HEADER, "a.wav,4,5,dog").parent
    weak = save("weak.tsv", "filename\tevent_labels", "b.wav\tcat")
    (by_spans,) = open_recordings([audio], Tables(labels, spans=spans, weak=weak))
    spans.unlink()
    (partial,) = open_recordings([audio], Tables(labels, partial=True, weak=weak))
    for found in by_spans, partial:
        assert [event[:3] for event in found.labelled[0].events] == [(4, 5, "dog"), (30, 31, "dog")]
        assert [state(found.labelled[0], time, "dog") for time in (1, 20)] == ["none", "unknown"]
        assert [tag.label for each in found.tagged for tag in each.events] == ["cat"]


def test_verdicts_that_all_say_no_add_to_clips_but_cannot_validate(audio, save, tmp_path):
    labels = save("no.csv", f"{HEADER},verdict", "a.wav,0,40,low,no")
    setup = prepare(
        audio, labels=labels, clips=tiny.sources({"low": tiny.CLIPS["low"]}), settings=SETTINGS
    )
    (phase,) = setup.phases
    assert jax.eval_shape(phase.example, phase.data, jax.random.key(0)).targets.shape[0] == 2
    write_audio(tmp_path / "held" / "z.wav", tiny.noise(RATE), RATE)
    with pytest.raises(SedjaxError, match=r"no event in .*held"):
        open_recordings([audio, tmp_path / "held"], Tables(labels), ["low"])


def test_clips_are_not_unlabelled_audio_too_and_a_streamed_class_must_sound(audio, monkeypatch):
    inputs = Inputs({"hiss": [audio / "a.wav"]}, unlabelled=audio)
    pools, _ = Sounds(inputs).read(RATE, RATE, False, 10**6, 0)
    assert {each.source[-5] for each in pools.catalogue.unlabelled} == {"b", "c"}
    monkeypatch.setattr(loading, "RESIDENT_SAMPLES", 0)
    silent = tiny.sources({"hush": [np.zeros(RATE)] * 3} | tiny.CLIPS)
    with pytest.raises(SedjaxError, match=r"hush.*add"):
        Sounds(Inputs(silent)).read(RATE, RATE, False, RATE, 0)
