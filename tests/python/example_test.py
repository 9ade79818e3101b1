import re
import subprocess
import sys
from pathlib import Path

import huggingface_hub
import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_minilm_gives_the_same_embeddings_with_its_layer_norms_swapped(tmp_path: Path) -> None:
    try:
        huggingface_hub.hf_hub_download(
            "sentence-transformers/all-MiniLM-L6-v2", "model.safetensors"
        )
    except OSError as error:
        pytest.skip(f"all-MiniLM-L6-v2 cannot be downloaded: {error}")
    run = subprocess.run(
        [sys.executable, EXAMPLES / "swap_layer_norms.py", "--trials=3", "--tokens=64"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stdout + run.stderr
    assert "swapped 13 layers; calls of warpfold's: 13, of PyTorch's: 0" in run.stdout
    assert re.search("kernel: (exact|nearest|default)", run.stdout)
    assert float(run.stdout.split()[-1]) <= 1e-4
