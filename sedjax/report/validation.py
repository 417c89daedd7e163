"""A model's thresholds and validation figures as text."""

from scipy.special import gammaincinv

from sedjax.inference.model import Model
from sedjax.report.text import padded, printable


def validation_report(model: Model) -> str:
    thresholds = dict(zip(model.classes, model.thresholds.tolist(), strict=True))
    if not (figures := model.record.training.get("validation")):
        return f"{len(thresholds)} classes, threshold {model.thresholds[0]:.2f}"
    rows = [
        ["class", "threshold", "precision", "recall", "F1", "events"],
        *(
            [label, f"{thresholds[label]:.3f}", *_cells(measures)]
            for label, measures in figures["classes"].items()
        ),
        ["all", "", *_cells(figures)],
    ]
    lines = [
        f"on {figures['sounds']} validation sounds, with onsets within {figures['collar']:.2g} s:",
        *map("  ".join, padded(rows, numbers=True)),
    ]
    if figures["confusions"]:
        pairs = (f"{true} as {found} ({count})" for true, found, count in figures["confusions"])
        lines.append(f"commonest confusions: {printable(', '.join(pairs))}")
    if hours := figures["hours"]:
        count = figures["false_alarms"]
        most = gammaincinv(count + 1, 0.95) / hours  # Poisson's upper limit
        lines.append(
            f"false alarms: {count} in {hours:.3g} hours, or {count / hours:.1f} an hour "
            f"(under {most:.1f} with 95% confidence)"
        )
    return "\n".join(lines)


def _cells(measures: dict[str, float]) -> list[str]:
    events = measures["events"]
    shown = (f"{measures[key]:.3f}" if events else "-" for key in ("precision", "recall", "f1"))
    return [*shown, str(events)]
