"""A model's thresholds and validation figures as text."""

from scipy.special import gammaincinv

from sedjax.model import Model


def validation_report(model: Model) -> str:
    thresholds = dict(zip(model.classes, model.thresholds.tolist(), strict=True))
    if not (figures := model.record.training.get("validation")):
        return f"{len(thresholds)} classes, threshold {model.thresholds[0]:.2f}"
    width = max(map(len, [*thresholds, "class"]))

    def row(name: str, threshold: str, measures: dict) -> str:
        known = measures["events"]
        values = (f"{measures[key]:.3f}" if known else "-" for key in ("precision", "recall", "f1"))
        return "{:<{}}  {:>9}  {:>9}  {:>6}  {:>5}  {:>6}".format(
            name, width, threshold, *values, known
        )

    lines = [
        f"on {figures['sounds']} validation sounds, with onsets within {figures['collar']:.2g} s:",
        f"{'class':<{width}}  threshold  precision  recall     F1  events",
        *(
            row(label, f"{thresholds[label]:.3f}", each)
            for label, each in figures["classes"].items()
        ),
        row("all", "", figures),
    ]
    if figures["confusions"]:
        pairs = (f"{true} as {found} ({count})" for true, found, count in figures["confusions"])
        lines.append(f"commonest confusions: {', '.join(pairs)}")
    if hours := figures["hours"]:
        count = figures["false_alarms"]
        most = gammaincinv(count + 1, 0.95) / hours  # Poisson's upper limit
        lines.append(
            f"false alarms: {count} in {hours:.3g} hours, or {count / hours:.1f} an hour "
            f"(under {most:.1f} with 95% confidence)"
        )
    return "\n".join(lines)
