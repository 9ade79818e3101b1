"""Runs the command with a pseudo-terminal as its stdout and stderr."""

import contextlib
import fcntl
import os
import pty
import shlex
import struct
import subprocess
import termios

from command import PROGRAM, Command

ERASE = "\r\x1b[K"


def on_terminal(cli: Command, line: str, columns: int = 120) -> str:
    """Gives all that was written, with plain line ends."""
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
    words = [PROGRAM, *shlex.split(line)]
    process = subprocess.Popen(
        words, cwd=cli.folder, env=cli.environment, stdout=theirs, stderr=theirs
    )
    os.close(theirs)
    written = b""
    # Linux reports the end of a terminal's output as an error.
    with os.fdopen(ours, "rb", buffering=0) as terminal, contextlib.suppress(OSError):
        while chunk := terminal.read(65536):
            written += chunk
    assert process.wait() == 0, written
    return written.decode().replace("\r\n", "\n")


def screen(written: str) -> list[str]:
    """The lines that are left once the command has ended."""
    return [line.rpartition(ERASE)[2] for line in written.split("\n")]
