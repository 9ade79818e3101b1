"""The parser of flags for the subcommands that are written in Python."""

import argparse
import difflib
from typing import Any, NoReturn

from warpfold._errors import InputError


class Parser(argparse.ArgumentParser):
    """Raises InputError, and suggests a flag for a mistyped one, as the program does."""

    def __init__(self, command: str, description: str, example: str, *, allow_abbrev: bool) -> None:
        self._flags: list[str] = []
        self._words: list[str] = []
        super().__init__(
            f"warpfold {command}",
            description=description,
            epilog=f"Example: warpfold {command} {example}",
            allow_abbrev=allow_abbrev,
        )

    def add_argument(self, *names: str, **options: Any) -> argparse.Action:
        self._flags += [name for name in names if name.startswith("--")]
        return super().add_argument(*names, **options)

    def parse(self, words: list[str]) -> argparse.Namespace:
        self._words = words
        return self.parse_args(words)

    def error(self, message: str) -> NoReturn:
        # A mistyped flag comes first, since it may be why a required one seems to be missing.
        names = [flag.lstrip("-") for flag in self._flags]
        for word in self._words:
            typed = word.partition("=")[0]
            if not typed.startswith("-") or self._is_known(typed):
                continue
            for meant in difflib.get_close_matches(typed.lstrip("-").lower(), names, 1, 0.7):
                raise InputError(f"unknown flag '{typed}'; did you mean '--{meant}'?")
        raise InputError(f"{message}; see {self.prog} --help")

    def _is_known(self, typed: str) -> bool:
        if self.allow_abbrev:
            return any(flag.startswith(typed) for flag in self._flags)
        return typed in self._flags
