import os
from dataclasses import dataclass

import pytest
from hypothesis import settings

os.environ["JAX_NUM_CPU_DEVICES"] = "4"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@dataclass
class Outcome:
    code: int
    out: str
    err: str


@pytest.fixture
def run(capsys):
    """Run a `sedjax` command in this process."""
    from sedjax.cli import main

    def run_command(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return Outcome(stop.value.code, *capsys.readouterr())

    return run_command
