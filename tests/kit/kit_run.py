import json
import subprocess
import tarfile
import time
from pathlib import Path
from typing import Any


class Run:
    """A run of the kit from an empty folder, with nothing of the caller's environment."""

    def __init__(self, kit: Path, folder: Path, *arguments: str, **environment: str) -> None:
        self.folder = folder
        self.calls = folder / "calls"
        self.process = subprocess.Popen(
            [kit / "run", "--out", "some results", *arguments],
            cwd=folder,
            env={"PATH": "/usr/bin:/bin", "CALLS": str(self.calls), **environment},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def unpack(self) -> None:
        for archive in (self.folder / "some results").glob("*.tar.gz"):
            with tarfile.open(archive) as results:
                results.extractall(self.folder)

    def wait(self) -> int:
        self.output = self.process.communicate(timeout=600)[0]
        print(self.output)
        self.unpack()
        return self.process.returncode

    def interrupt(self) -> int:
        # Bash 5.2 drops a trap that falls due while it parses a command substitution.
        while self.process.poll() is None:
            self.process.terminate()
            time.sleep(0.2)
        return self.wait()

    def lines(self, name: str) -> list[dict[str, Any]]:
        text = (self.folder / "results" / f"{name}.jsonl").read_text()
        return [json.loads(line) for line in text.splitlines()]

    def rows(self, first_word: str) -> list[str]:
        """The rest of each line of the summary that starts with it, with single spaces."""
        lines = (self.folder / "results" / "summary.txt").read_text().splitlines()
        return [" ".join(w[1:]) for w in map(str.split, lines) if w[:1] == [first_word]]
