"""`sedjax info`."""

from typing import Annotated

import typer

from sedjax.cli.options import ModelFolder, OwnDetector
from sedjax.report.text import printable

DIGESTS = ("inputs", "fitted")  # they tell a reader nothing


def info(
    model: ModelFolder,
    config: Annotated[
        bool, typer.Option("--config", help="Print the YAML with which train repeats its run.")
    ] = False,
    detector: OwnDetector = None,
) -> None:
    """Show a model's classes, thresholds, settings and training."""
    from sedjax.io.model_folder import read_model
    from sedjax.io.run_config import as_yaml, config_of

    stored = read_model(model)
    if detector:
        from sedjax.inference.loading import load

        load(model, detector)  # which refuses one that does not fit
    if config:
        print(as_yaml(config_of(stored, model)), end="")
        return
    description = {
        "detector": stored.detector,
        "weights": f"{sum(array.size for array in stored.arrays.values()):,}",
        "classes and thresholds": dict(zip(stored.classes, stored.thresholds, strict=True)),
        "parts": stored.parts,
        "settings": stored.settings,
        "training": {name: value for name, value in stored.training.items() if name not in DIGESTS},
    }
    print(*map(printable, _outline(description)), sep="\n")


def _outline(values: dict, depth: int = 0) -> list[str]:
    lines = []
    for name, value in values.items():
        start = f"{'  ' * depth}{name}:"
        if isinstance(value, dict) and depth < 6:
            lines += [start, *_outline(value, depth + 1)]
        else:
            lines.append(f"{start} {value:g}" if isinstance(value, float) else f"{start} {value}")
    return lines
