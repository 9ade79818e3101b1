"""Writes a file that the user asked for, as the command does: whole or not at all."""

import contextlib
import os
import secrets
import stat
from pathlib import Path

_MOST_LINKS = 40  # As in Linux.


def _is_descriptor(path: Path) -> bool:
    """An entry of /proc/PID/fd stands for an open file, whatever path it seems to link to."""
    return path.match("/proc/*/fd/*")


def _resolve(path: Path) -> Path:
    for _ in range(_MOST_LINKS):
        path = path.parent.resolve(strict=True) / path.name
        if _is_descriptor(path) or not path.is_symlink():
            break
        path = path.parent / path.readlink()
    return path


def _replace(target: Path, content: bytes, earlier: os.stat_result | None) -> None:
    if earlier:
        os.close(os.open(target, os.O_WRONLY))  # A rename would replace even a read-only file.
    draft = target.with_name(f".warpfold-{secrets.token_hex(8)}.part")
    descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 if earlier else 0o666)
    try:
        with os.fdopen(descriptor, "wb") as file:
            if earlier:
                # Only root may give a file away, and some file systems have no owners or modes.
                for owner in ((earlier.st_uid, -1), (-1, earlier.st_gid)):
                    with contextlib.suppress(OSError):
                        os.fchown(descriptor, *owner)
                with contextlib.suppress(OSError):
                    os.fchmod(descriptor, earlier.st_mode & 0o777)
            file.write(content)
            file.flush()
            os.fsync(descriptor)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def write_output(path: Path, content: bytes) -> None:
    """A pipe, a device or an open descriptor is written directly. Raises OSError."""
    try:
        earlier = path.stat()
    except FileNotFoundError:
        earlier = None
    target = _resolve(path)
    if not earlier or (stat.S_ISREG(earlier.st_mode) and not _is_descriptor(target)):
        _replace(target, content, earlier)
    elif target.parent == Path("/proc/self/fd").resolve():
        # Through the descriptor itself, so that `>>` appends and later prints follow.
        with os.fdopen(int(target.name), "wb", closefd=False) as file:
            file.write(content)
    else:
        with target.open("ab") as file:
            file.write(content)
