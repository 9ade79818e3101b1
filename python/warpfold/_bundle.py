import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Self

import warpfold._libraries  # noqa: F401  Or the first call would import it.
from warpfold._errors import NoKernelError
from warpfold._runtime import Operator, open_operators

_latest: dict[str, "Bundle"] = {}
# Closing a bundle unloads GPU code that queued work or a captured graph may still run, so each
# stays open: one for each state of a file, however often that is loaded.
_opened: dict[tuple[object, ...], "Bundle"] = {}


class Bundle:
    """The operators of a bundle: `bundle.softmax(x)`, or `bundle["softmax"](x)`."""

    def __init__(self, path: str, operators: list[Operator]) -> None:
        self._path = path
        self._operators = {each.name: each for each in operators}
        # A plain attribute is found several times sooner than through __getattr__.
        for name, operator in self._operators.items():
            if not name.startswith("_") and not hasattr(Bundle, name):
                setattr(self, name, operator)

    @property
    def path(self) -> str:
        """The file that it was loaded from, as an absolute path."""
        return self._path

    def __getitem__(self, name: str) -> Operator:
        if name not in self._operators:
            raise NoKernelError(self._lacks(name))
        return self._operators[name]

    def __getattr__(self, name: str) -> Operator:
        raise AttributeError(name if name.startswith("_") else self._lacks(name))

    def __contains__(self, name: object) -> bool:
        return name in self._operators

    def __iter__(self) -> Iterator[str]:
        return iter(self._operators)

    def __repr__(self) -> str:
        return f"<warpfold.Bundle {self._path}: {', '.join(self)}>"

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __reduce__(self) -> tuple[Callable[[str], "Bundle"], tuple[str]]:
        return load, (self._path,)

    def _lacks(self, name: str) -> str:
        return (
            f"{self._path} has no operator '{name}', only {', '.join(self)};"
            f" tune it, or export with ops=['{name}', ...]"
        )


def load(path: str | os.PathLike[str]) -> Bundle:
    """Opens a file that `export` wrote."""
    # Links stay, so that the path follows one that is pointed at a newer bundle.
    absolute = str(Path(path).absolute())
    if "\0" in absolute:
        raise ValueError("embedded null byte")
    key = (absolute, *_state_of(absolute))
    bundle = _opened.get(key)
    if bundle is None:
        opened = Bundle(absolute, open_operators(os.fsencode(absolute)))
        bundle = _opened.setdefault(key, opened)  # Another thread may have been first.
    _latest[absolute] = bundle
    return bundle


def _state_of(path: str) -> tuple[int, ...]:
    try:
        status = Path(path).stat()
    except OSError:  # Opening it gives the error.
        return ()
    return status.st_dev, status.st_ino, status.st_size, status.st_ctime_ns


def latest(path: str) -> Bundle:
    """The bundle last loaded from the path. PyTorch's graphs can hold a path, but no object."""
    return _latest.get(path) or load(path)
