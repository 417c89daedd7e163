import itertools
import math
import re
import shutil
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import soundfile

import sedjax
from experiments import desed, desed_baseline
from experiments.desed_baseline import Baseline, Group, Lesson, baseline
from sedjax.data import loading
from sedjax.errors import SedjaxError
from sedjax.events import Event, Segment
from sedjax.metrics import ScoreTable
from sedjax.scenes.augmentation import Mixup
from sedjax.scenes.sound_bank import DataSet
from sedjax.training import prepare

RATE = 44_100
HERTZ = {"Cat": 2500, "Dog": 400}
SYNTHETIC = "dcase_synth/audio/train/synthetic21_train/soundscapes"
SYNTHETIC_TABLE = "dcase_synth/metadata/train/synthetic21_train/soundscapes.tsv"
STRONG = {
    f"{n}.wav": [Event(0.5 + n / 8, 3 + n / 8, first), Event(5 + n / 16, 7.5, second)]
    for n, (first, second) in enumerate([("Cat", "Dog"), ("Dog", "Cat")] * 15)
}
WEAK = {
    "Y-a_0.000_10.000.wav": [Event(1, 4, "Cat")],
    "Yb_5.000_15.000.wav": [Event(1, 3, "Dog"), Event(5, 8, "Cat")],
}
UNLABELLED = {"Yc_0.000_10.000.wav": [Event(2, 5, "Dog")], "Yd_0.000_10.000.wav": []}
VALIDATION = {
    "Ye_0.000_10.000.wav": [Event(1, 4, "Dog"), Event(6, 9, "Cat")],
    "Yf_0.000_10.000.wav": [Event(2, 5, "Cat")],
    "Yg_0.000_10.000.wav": [],
}
SHORT = "Yf_0.000_10.000.wav"  # 9.99 s long, as not all of YouTube's clips have 10
GONE = "Ygone_0.000_10.000.wav"
TINY = {"bands": 16, "filters": "4,4", "units": 8, "layers": 1, "dropout": 0.1, "batch_size": 2}


def write_clips(folder, clips):
    folder.mkdir(parents=True)
    noise = np.random.default_rng(len(clips))
    for name, events in clips.items():
        times = np.arange(10 * RATE - 441 * (name == SHORT)) / RATE
        audio = 0.01 * noise.standard_normal(len(times))
        for onset, offset, label, _ in events:
            span = slice(int(onset * RATE), int(offset * RATE))
            audio[span] += 0.3 * np.sin(2 * np.pi * HERTZ[label] * times[span])
        soundfile.write(folder / name, audio, RATE)


def write_table(path, *rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join("\t".join(map(str, row)) + "\n" for row in rows))


def write_strong(path, clips):
    rows = [(n, *e[:3]) for n, events in clips.items() for e in events or [("", "", "")]]
    write_table(path, ("filename", "onset", "offset", "event_label"), *rows)


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    """What the download leaves. Each table of YouTube clips lists one that is gone."""
    base = tmp_path_factory.mktemp("desed")
    root = base / "dcase/dataset"
    write_clips(root / SYNTHETIC, STRONG)
    (root / SYNTHETIC / "0.jams").write_text("{}")
    write_strong(root / SYNTHETIC_TABLE, STRONG)
    write_clips(root / "audio/train/weak", WEAK)
    tags = [(name, ",".join(e.label for e in events)) for name, events in WEAK.items()]
    header = "filename", "event_labels"
    write_table(root / "metadata/train/weak.tsv", header, *tags, (GONE, "Blender"))
    write_clips(root / "audio/train/unlabel_in_domain", UNLABELLED)
    names = [[name] for name in ("filename", *UNLABELLED, GONE)]
    write_table(root / "metadata/train/unlabel_in_domain.tsv", *names)
    write_clips(root / "audio/validation/validation", VALIDATION)
    listed = VALIDATION | {GONE: [Event(0, 10, "Dog")]}
    write_strong(root / "metadata/validation/validation.tsv", listed)
    return base


@pytest.fixture
def root(base, tmp_path):
    """A copy to damage."""
    return shutil.copytree(base / "dcase/dataset", tmp_path / "dataset")


def test_reads_each_part_and_counts_the_missing_clips(base):
    download = desed.read_download(base)
    assert download == desed.read_download(base / "dcase/dataset")
    assert (download.strong, download.validation) == (STRONG, VALIDATION)
    assert list(download.weak.values()) == [{"Cat"}, {"Cat", "Dog"}]
    assert desed.inventory(download).splitlines() == [
        "strong: 30 clips; 0 missing",
        f"weak: 2 clips; 1 missing, such as {GONE}",
        f"unlabelled: 2 clips; 1 missing, such as {GONE}",
        f"validation: 3 clips; 1 missing, such as {GONE}",
    ]


def test_unlabelled_clips_need_no_table(root):
    (root / "metadata/train/unlabel_in_domain.tsv").unlink()
    download = desed.read_download(root)
    assert (download.unlabelled, download.missing["unlabelled"]) == (list(UNLABELLED), [])


def test_the_script_names_all_that_is_lacking(root):
    shutil.rmtree(root / "dcase_synth")
    done = subprocess.run([sys.executable, desed.__file__, root], capture_output=True, text=True)
    assert done.returncode == 1
    assert done.stderr.startswith("error: ")
    assert done.stderr.split("lacks")[1].split() == [SYNTHETIC, SYNTHETIC_TABLE]


def test_refuses_a_part_without_clips_and_another_table(root):
    for name in WEAK:
        (root / "audio/train/weak" / name).unlink()
    with pytest.raises(SedjaxError, match="holds none of the weak clips"):
        desed.read_download(root)
    (root / SYNTHETIC_TABLE).write_text("<html>")
    with pytest.raises(SedjaxError, match=r"soundscapes\.tsv: must be tab-separated"):
        desed.read_download(root)


def test_training_gets_whole_clips_of_each_kind(base, tmp_path):
    for _ in range(2):  # as when a run is resumed
        data = desed.training_data(desed.read_download(base), tmp_path)
    setup = prepare(**data, detector=baseline().with_settings(TINY))
    sounds = setup.data_set
    assert setup.held_out is None
    assert list(sounds.clips) == ["Cat", "Dog"]
    assert {Path(each.source).name: each.events for each in sounds.segments} == STRONG
    assert [[e.label for e in each.events] for each in sounds.tagged] == [["Cat"], ["Cat", "Dog"]]
    assert [Path(each.source).name for each in sounds.unlabelled] == list(UNLABELLED)
    assert {len(each.audio) for kind in sounds[2:5] for each in kind} == {160_000}


def tables_of(clips, widen=0):
    edges = np.arange(101) / 10
    tables = {}
    for name in clips:
        scores = np.zeros((100, 2))
        for onset, offset, label, _ in VALIDATION[name]:
            scores[10 * onset : 10 * (offset + widen), list(HERTZ).index(label)] = 1
        tables[name] = ScoreTable(edges, scores, list(HERTZ))
    return tables


def test_perfect_scores_give_1_and_only_scenario_1_minds_late_offsets(base):
    download = desed.read_download(base)
    clips = desed.scored_clips(download)
    assert [clip.duration for clip in clips.values()] == [10, 9.99]
    results = desed.both_psds(download.validation, clips, tables_of(clips))
    assert [each.value for each in results] == [1, 1]
    assert [each.settings.describe() for each in results] == [
        "DTC 0.7, GTC 0.7, alpha_ct 0, alpha_st 1, up to 100 false positives an hour",
        "DTC 0.1, GTC 0.1, CTTC 0.3, alpha_ct 0.5, alpha_st 1, up to 100 false positives an hour",
    ]
    late = desed.both_psds(download.validation, clips, tables_of(clips, widen=2))
    assert [each.value for each in late] == [0, 1]


def test_the_full_network_has_the_baselines_size():
    pipeline = baseline().pipeline.for_classes(10)
    assert (pipeline.window_rows, pipeline.step_samples) == (624, 1024)
    params = jax.eval_shape(pipeline.init, jax.random.key(0)).params
    widths = [1, 16, 32, 64, 128, 128, 128, 128]
    blocks = sum(9 * a * b + 3 * b + b * b + b for a, b in itertools.pairwise(widths))
    recurrent = sum(2 * 3 * 128 * (inputs + 128 + 1) for inputs in (128, 256))
    assert sum(leaf.size for leaf in jax.tree.leaves(params)) == blocks + recurrent + 2 * 2570


def test_features_are_hamming_mel_sums_in_scaled_decibels():
    audio = np.random.default_rng(0).standard_normal(2048).astype(np.float32)
    edges = 700 * (10 ** (np.linspace(0, np.log10(1 + 8000 / 700), 130)) - 1)
    hertz, spectrum = np.arange(1025) * 16_000 / 2048, abs(np.fft.rfft(audio * np.hamming(2048)))
    expected = [np.interp(hertz, edges[n : n + 3], [0, 1, 0]) @ spectrum for n in range(128)]
    np.testing.assert_allclose(jax.jit(desed_baseline.Mel().apply)({}, audio)[0], expected, 1e-3)
    scaled = jax.jit(desed_baseline.scaled)
    with_padding = scaled(np.array([[1, 100], [1e4, 1e6], [0, 0]], np.float32))
    np.testing.assert_allclose(with_padding, [[-1, 0], [1, 1], [-1, -1]], atol=1e-5)
    assert (scaled(np.zeros((3, 2), np.float32)) == -1).all()


def test_targets_cover_each_step_that_an_event_touches():
    pipeline = baseline().with_settings(TINY).pipeline
    clip = Segment(np.ones(16_000, np.float32), [Event(0.1, 0.2, "Dog")], "", 0)
    data = desed_baseline.pack(pipeline, DataSet({"Cat": [], "Dog": []}, [], *[[clip]] * 3))
    assert data.strong.targets.shape == (1, 156, 2)
    assert np.argwhere(data.strong.targets[0]).tolist() == [[1, 1], [2, 1], [3, 1]]
    assert np.flatnonzero(data.strong.samples[0])[[0, -1]].tolist() == [1024, 17_023]


def test_the_ramp_lasts_fifty_epochs():
    risen = Baseline().risen(np.array([0, 2949, 5899, 23_599]))
    np.testing.assert_allclose(risen, [math.exp(-5), math.exp(-1.25), 1, 1], 2e-3)


def test_mixup_blends_labelled_clips_and_their_targets_within_a_kind():
    values = np.arange(24, dtype=np.float32).reshape(6, 4, 1, 1)
    batch = Group(values, values, jax.random.split(jax.random.key(0), 6))
    mel, targets, _ = jax.jit(Baseline(mixup=Mixup(1, 10)).mixed_up)(batch)
    np.testing.assert_allclose(mel, targets)
    np.testing.assert_allclose(mel.sum(axis=0), values.sum(axis=0), 1e-6)
    assert np.any(mel != values, axis=(0, 2, 3)).tolist() == [True, True, False, False]


def test_the_loss_is_both_cross_entropies_and_the_distance_to_the_teacher():
    # At two steps each class has 3/4 and 1/4, and the first class attends to the first step.
    logit = math.log(3)
    outputs = np.tile([[logit, logit, logit, 0], [-logit, -logit, 0, logit]], (1, 4, 1, 1))
    heard = np.full((1, 4, 2, 2), 0.5), np.full((1, 4, 2), 0.5)
    targets = np.zeros((1, 4, 2, 2))
    targets[0, 0, 0], targets[0, 1, :, 0] = 1, 1
    loss = jax.jit(desed_baseline.total_loss)(outputs, Lesson(None, targets, None, heard, 2.0))
    expected = -math.log(3 / 4) - math.log(5 / 8) + 2 * (1 / 4**2 + 1 / 8**2)
    assert jnp.isclose(loss, expected)


def test_a_tiny_streamed_run_learns_the_tones(base, tmp_path, monkeypatch, capsys, use_devices):
    use_devices(1)
    monkeypatch.syspath_prepend(Path(desed.__file__).parent)
    monkeypatch.setattr(loading, "RESIDENT_SAMPLES", 0)
    settings = TINY | {"steps": 60, "learning_rate": 0.03}
    changes = [f"--set={name}={value}" for name, value in settings.items()]
    arguments = [
        str(base),
        f"--out={tmp_path}",
        f"--set=pool_samples={16 * 160_000}",
        *changes,
    ]
    desed.main(desed.parser().parse_args(arguments))

    printed = capsys.readouterr().out
    assert "On the 2 validation clips that hold an event" in printed
    assert "Validation clips are missing" in printed
    figures = dict(re.findall(r"PSDS scenario (\d): (\S+)", printed))
    assert list(figures) == ["1", "2"]
    assert min(map(float, figures.values())) > 0.9
    model = sedjax.load(tmp_path / "model", detector=baseline())
    events = model.detect(base / "dcase/dataset/audio/validation/validation/Ye_0.000_10.000.wav")
    assert [(round(e.onset), round(e.offset), e.label) for e in events] == [
        (1, 4, "Dog"),
        (6, 9, "Cat"),
    ]
    short = desed.score_table(model, sedjax.open_audio(np.ones(8000), 16_000))
    assert (short.scores.shape, short.edges[-1]) == ((156, 2), 9.984)
    assert list((tmp_path / "log").iterdir())
