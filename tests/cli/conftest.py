import os
from pathlib import Path

import pytest
from command import Command


@pytest.fixture
def cli(tmp_path: Path) -> Command:
    return Command(tmp_path)


@pytest.fixture
def fake_gpu(tmp_path: Path) -> Command:
    """A machine with the double of an H100, whose times mean nothing."""
    if "FAKE_CUDA" not in os.environ:
        pytest.skip("ctest sets FAKE_CUDA and FAKE_SUM")
    command = Command(tmp_path)
    command.environment |= {
        "LD_LIBRARY_PATH": os.environ["FAKE_CUDA"],
        "LD_PRELOAD": os.environ["FAKE_SUM"],
    }
    return command
