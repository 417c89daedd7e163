import subprocess
import sys


def test_info_shows_the_model_without_importing_jax(model, model_folder):
    program = "import sys; sys.modules['jax'] = None; from sedjax.cli import main; main()"
    command = [sys.executable, "-c", program, "info", model_folder]
    lines = subprocess.check_output(command, text=True).splitlines()
    shown = dict(line.strip().split(": ", 1) for line in reversed(lines) if ": " in line)
    assert shown["detector"] == "seed-cnn"
    assert shown["steps"] == str(model.record.recipe["steps"])
    for label, threshold in zip(model.classes, model.thresholds.tolist(), strict=True):
        assert shown[label] == f"{threshold:g}"
