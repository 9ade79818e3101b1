import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture(scope="session")
def kit(tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("kit") / "with a space"
    archive = folder / "kit.tar.gz"
    command = [str(ROOT / "scripts/gpu-kit"), "--out", str(archive)]
    command += ["--command", os.environ.get("WARPFOLD", str(ROOT / "build" / "warpfold"))]
    if "TORCH_PYTHON" in os.environ:
        command += ["--python", os.environ["TORCH_PYTHON"]]
    subprocess.run(command, check=True)
    assert archive.stat().st_size < 60 << 20
    subprocess.run(["tar", "-xf", archive, "-C", folder], check=True)
    return folder / "warpfold-kit"


@pytest.fixture
def double() -> dict[str, str]:
    """The environment of a machine whose GPU is a double, which can only sum 10x37 f32."""
    if "FAKE_CUDA" not in os.environ:
        pytest.skip("ctest sets FAKE_CUDA and FAKE_SUM")
    return {"LD_LIBRARY_PATH": os.environ["FAKE_CUDA"], "LD_PRELOAD": os.environ["FAKE_SUM"]}
