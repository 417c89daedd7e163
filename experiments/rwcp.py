"""Find the RWCP sound scene corpus's clips, and split them as paper A does."""

from pathlib import Path

import numpy as np

from sedjax import SedjaxError
from sedjax.io.audio import Source, open_audio, open_raw

# The paper does not list its 50 classes. These have 80 clips or more each.
CLASSES = """
aircap bank bottle2 bowl buzzer candybwl cap1 case1 cherry2 china2 china3 clap2 claps1 claps2
clock1 coffcan coins1 cup1 cymbals dice1 dice2 doorlock drum dryer horn magno1 magno2 magno3
mechbell metal05 metal10 metal15 padlock pan phone1 pipong pump sandpp1 sandpp2 shaver spray
stapler sticks string teak2 teak3 trashbox whistle2 whistle3 wood2
""".split()  # noqa: SIM905
CLIPS, TRAINING_CLIPS = 80, 50
RAW_FOLDER, RAW_RATE = "48khz", 48_000

Sources = dict[str, list[Source]]


def find_classes(root: Path) -> dict[str, list[Path]]:
    """Clips in `<class>/*.wav` or the official `<class>/48khz/*.raw`, at any depth."""
    classes: dict[str, list[Path]] = {}
    for file in sorted(path for path in root.glob("**/*") if not path.name.startswith(".")):
        official = file.parent.name.lower() == RAW_FOLDER
        if file.suffix.lower() == (".raw" if official else ".wav"):
            classes.setdefault(file.parents[official].name, []).append(file)
    if not classes:
        raise SedjaxError(f"{root}: holds no <class>/*.wav and no <class>/{RAW_FOLDER}/*.raw")
    return classes


def split_corpus(root: Path, class_list: Path | None, seed: int) -> tuple[Sources, Sources]:
    """Each class's first 80 clips, split at random: five in eight to train, the rest to test."""
    found = find_classes(root)
    names = class_list.read_text("utf-8-sig").split() if class_list else CLASSES
    if missing := [name for name in names if len(found.get(name, [])) < 2]:
        raise SedjaxError(
            f"{root}: lacks clips of {', '.join(missing)}; name other classes with --classes"
        )
    random = np.random.default_rng(seed)
    training, test = {}, {}
    for name in names:
        files = found[name][:CLIPS]
        if len({file.parent for file in files}) > 1:
            raise SedjaxError(f"{root}: holds the class {name} in more than one folder")
        sources = [_open(files[i]) for i in random.permutation(len(files))]
        count = len(files) * TRAINING_CLIPS // CLIPS
        training[name], test[name] = sources[:count], sources[count:]
    return training, test


def _open(file: Path) -> Source:
    return open_raw(file, RAW_RATE) if file.suffix.lower() == ".raw" else open_audio(file)
