import contextlib
import os

import pytest

DEVICE = os.environ.get("WARPFOLD_DEVICE", "cpu")


@pytest.fixture(scope="session")
def cache_home(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture
def fresh_compiler(cache_home, tmp_path, monkeypatch):
    """Dynamo has seen nothing, there is no log, and the user's own cache is left alone."""
    import torch

    monkeypatch.setenv("XDG_CACHE_HOME", str(cache_home))
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path / "traces"))
    monkeypatch.chdir(tmp_path)
    torch.compiler.reset()
    torch.manual_seed(0)
    torch.set_num_threads(1)  # On a busy machine, each wait for another takes milliseconds.
    with torch.device(DEVICE) if DEVICE != "cpu" else contextlib.nullcontext():
        yield
