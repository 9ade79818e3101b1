"""The command is written on the public API alone, so the API can do all that it does."""

import re
from pathlib import Path

SOURCE = Path(__file__).parents[2] / "src"


def test_the_command_includes_no_other_folder_of_the_library() -> None:
    private = {folder.name for folder in SOURCE.iterdir() if folder.is_dir()} - {"cli"} | {".."}
    includes = [
        (file.name, header)
        for file in [SOURCE / "main.cpp", *(SOURCE / "cli").rglob("*.[ch]pp")]
        for header in re.findall(r'#\s*include\s*["<](.+?)[">]', file.read_text())
    ]
    assert any(header.startswith("warpfold/") for _, header in includes)
    assert [pair for pair in includes if private & set(Path(pair[1]).parent.parts)] == []
