"""The peers' processes. Each is stopped unless it is answering, so no idle thread spins."""

import os
import signal
import subprocess
import sys
from multiprocessing import Pipe
from pathlib import Path
from typing import Any

# One heap of huge pages that never shrinks. What a peer allocates for itself then costs no page
# faults, and has the same pages as the tensors that it is given.
MALLOC = {
    "hugetlb": 1,
    "mmap_max": 0,
    "arena_max": 1,
    "top_pad": 64 << 20,
    "trim_threshold": 1 << 46,
}
# Only for these, since binding would confine any other pool in the process to one core.
OPENMP_PEERS = ("eager", "compile", "dgl", "ggml", "floor", "arithmetic")


class PeerError(Exception):
    """Why a peer has no result."""


def environment(peer: str, threads: int, folder: Path) -> dict[str, str]:
    settings = {
        "GLIBC_TUNABLES": ":".join(f"glibc.malloc.{key}={n}" for key, n in MALLOC.items()),
        "OMP_NUM_THREADS": str(threads),
        "TVM_NUM_THREADS": str(threads),
        "OPENBLAS_NUM_THREADS": "1",  # NumPy's, which no peer uses.
        "TORCHINDUCTOR_CACHE_DIR": str(folder / "inductor"),
        "TORCHINDUCTOR_COMPILE_THREADS": "1",
        "DGLBACKEND": "pytorch",
    }
    if peer in OPENMP_PEERS:
        settings |= {"OMP_PROC_BIND": "true", "OMP_WAIT_POLICY": "active"}
    if peer == "tvm":
        # It imports PyTorch if it can, which would add seconds to each process that it starts.
        hiding = folder / "tvm" / "without-torch"
        hiding.mkdir(parents=True, exist_ok=True)
        (hiding / "torch.py").write_text("raise ImportError\n")
        settings["PYTHONPATH"] = f"{hiding}:{os.environ['PYTHONPATH']}"
    return os.environ | settings


class Worker:
    """Starts at the first call, and again after a crash."""

    def __init__(self, peer: str, threads: int, folder: Path, module: str = "") -> None:
        self.peer, self.threads, self.folder = peer, threads, folder
        self.module = module or f"{peer}_peer"
        self.log = folder / "logs" / f"{peer}.log"
        self.process: subprocess.Popen[bytes] | None = None

    def start(self) -> subprocess.Popen[bytes]:
        self.connection, theirs = Pipe()
        script = Path(__file__).with_name("worker.py")
        with theirs, self.log.open("a") as log:
            return subprocess.Popen(
                [sys.executable, script, self.module, str(theirs.fileno())],
                env=environment(self.peer, self.threads, self.folder),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[theirs.fileno()],
                process_group=0,
            )

    def call(self, method: str, *arguments: object) -> Any:
        process = self.process = self.process or self.start()
        os.killpg(process.pid, signal.SIGCONT)
        try:
            self.connection.send((method, arguments))
            answer, complaint = self.connection.recv()
        except (EOFError, OSError):
            self.close()
            raise PeerError(f"its process died; see logs/{self.log.name}") from None
        os.killpg(process.pid, signal.SIGSTOP)
        os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        if complaint is not None:
            raise PeerError(complaint)
        return answer

    def close(self) -> None:
        if self.process:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()
            self.connection.close()
            self.process = None
