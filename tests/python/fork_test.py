import subprocess
import sys
from pathlib import Path

import pytest
import warpfold

SET_UP = {
    "numpy": "import numpy; x = numpy.ones((512, 1024), 'float32')",
    "torch": "import torch; torch.set_num_threads(2); x = torch.ones(512, 1024).softmax(-1)",
}

# A fork during an import would leave its lock held in the child, so first calls import nothing.
PROGRAM = """
import os, signal, sys, threading, warpfold
modules = set(sys.modules)
softmax = warpfold.load("b").softmax
softmax(x), softmax.lookup(x)
try:
    softmax(x, axis=7)
except warpfold.InputError:
    assert set(sys.modules) == modules, set(sys.modules) - modules

def call():
    while not done.is_set():
        softmax(x)

done = threading.Event()
threading.Thread(target=call).start()
try:
    for rows in range(500, 512):
        if (child := os.fork()) == 0:
            signal.alarm(20)
            os._exit(0 if float(softmax(x[:rows])[-1, -1]) == 1 / 1024 else 1)
        assert os.waitpid(child, 0)[1] == 0
finally:
    done.set()
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory: pytest.TempPathFactory) -> Path:
    path = tmp_path_factory.mktemp("fork")
    warpfold.export(path / "b", db=path / "no.db", ops=["softmax"], targets=["cpu"])
    return path


@pytest.mark.parametrize("library", SET_UP)
def test_a_child_works_whatever_its_parents_threads_were_doing(folder: Path, library: str) -> None:
    subprocess.run([sys.executable, "-c", SET_UP[library] + PROGRAM], cwd=folder, check=True)
