"""A training run as YAML: written by hand, or given back by the model that the run made."""

import os
from collections.abc import Mapping
from os.path import expanduser  # unlike `Path.home`, it does not fail where a user has none
from pathlib import Path
from typing import Any, Literal, get_args

import msgspec
import yaml

from sedjax.errors import UsageError
from sedjax.io.model_folder import DESCRIPTION, StoredModel, read_model
from sedjax.io.tables import read_text

Input = Literal[
    "data", "labels", "backgrounds", "validation", "clips", "weak", "unlabelled", "spans", "init"
]
PATHS = get_args(Input)


class RunConfig(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    """The arguments of `train`, and what it then checks: the `parts`, and the data's `digests`."""

    data: str | None = None
    labels: str | None = None
    label_column: str | None = None
    ignore: tuple[str, ...] = ()
    backgrounds: str | None = None
    validation: str | None = None
    clips: str | None = None
    weak: str | None = None
    unlabelled: str | None = None
    partial: bool = False
    spans: str | None = None
    init: str | None = None
    detector: str | None = None
    preset: str | None = None
    seed: int = 0
    settings: dict[str, Any] = {}
    parts: dict[str, str] = {}
    digests: dict[Input, str] = {}


def stored_paths(inputs: Mapping[str, Any]) -> dict[str, str]:
    """Of the inputs that are paths. `~` stands for the home folder, so that it names nobody."""
    paths = {role: each for role, each in inputs.items() if isinstance(each, str | os.PathLike)}
    whole = {role: Path(each).resolve() for role, each in paths.items()}
    home = Path(expanduser("~")).resolve()
    return {
        role: str("~" / path.relative_to(home) if path.is_relative_to(home) else path)
        for role, path in whole.items()
    }


def config_of(model: StoredModel, name: Path) -> RunConfig:
    known = {"detector": model.detector, "settings": model.current_settings, "parts": model.parts}
    run = model.training.get("run")
    seed = {"seed": model.training.get("seed", 0)}
    return _checked(seed | (run if isinstance(run, dict) else {}) | known, name)


def as_yaml(config: RunConfig) -> str:
    return yaml.safe_dump(msgspec.to_builtins(config), sort_keys=False)


def read_config(path: Path) -> RunConfig:
    """From a YAML or JSON file, whose paths count from its own folder, or from a model folder."""
    if path.is_dir() or path.name == DESCRIPTION:
        config = config_of(read_model(path if path.is_dir() else path.parent), path)
    else:
        try:
            config = _checked(yaml.safe_load(read_text(path)) or {}, path)
        except (yaml.YAMLError, RecursionError) as error:
            raise UsageError(f"{path}: is not YAML: {' '.join(str(error).split())}") from None
    named = {role: each for role in PATHS if (each := getattr(config, role)) is not None}
    whole = {role: str(path.parent / expanduser(each)) for role, each in named.items()}
    return msgspec.structs.replace(config, **whole)


def _checked(values: Any, name: Path) -> RunConfig:
    try:
        return msgspec.convert(values, RunConfig)
    except msgspec.ValidationError as error:
        keys = ", ".join(RunConfig.__struct_fields__)
        raise UsageError(f"{name}: {error}; a configuration has {keys}") from None
