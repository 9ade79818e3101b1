"""Writes a first corpus and a dictionary for each fuzzer into the folder that is named."""

import io
import re
import sys
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[2]
BANNER = "%%MatrixMarket matrix"

# Each fuzzer's dictionary is the short string literals of these sources.
SOURCES = {
    "expressions": ["operator/*.cpp", "space/declared.cpp", "space/schedule.cpp"],
    "notation": ["api/notation.cpp", "problem/dtype.cpp", "space/schedule.cpp"],
    "npy": ["problem/npy.cpp"],
    "graphs": ["formats/*.cpp"],
    "kernels": ["formats/kernels/*.cpp"],
}
EDGES = ["1048576", "2147483648", "1099511627776", "9223372036854775807", "1e308", "-0", "nan"]


def saved(array: object) -> bytes:
    file = io.BytesIO()
    np.save(file, np.asarray(array))
    return file.getvalue()


def make_seeds() -> dict[str, list[bytes]]:
    operators = [file.read_bytes() for file in sorted((ROOT / "configs/ops").glob("*.toml"))]
    space = b"""\n[space]\nvector = [1, 4]\nconstraints = ["rows * 2 <= m or keep == 'reload'"]"""
    grid = np.arange(6).reshape(2, 3)
    return {
        "expressions": [*operators, (ROOT / "configs/ops/softmax.toml").read_bytes() + space],
        "notation": [
            b"4096x1024\n-1\n2048,1\ne=10,h=8\nbf16,weight=f32\n",
            b"(3, 5, 7)\n0,2\n\n\nf64\nreduce=grid,splits=4,rows=2,waves=1",
            b"1..4096x{8,16..64}\nall\n\ne=1..9,h={4,8}\n\nvector=4",
        ],
        "npy": [saved(grid.astype(kind).T) for kind in ("<f2", ">f4", "f8", "i4", "i8", "?")]
        + [saved(1.0), saved(np.ones((0, 2)))],
        "kernels": [
            (ROOT / "examples/row_sum.toml").read_bytes(),
            (ROOT / "tests/kernels/smooth.json").read_bytes(),
            b"[2**i for i in range(1, 9, 2) if 1 < i <= 7] + [max(1.5, -3 // 2), 'a'][0]",
        ],
        "graphs": [
            b"0 1\n1 2 # c\n",
            b"% sym positive\n% 2 3 3\n1 2 4 9\n2 3 1 9\n",
            b'source,"target",weight\r\n100,2e3,0.5\r\n',
            f"{BANNER} coordinate real symmetric\n3 3 2\n2 1 1.5\n3 3 -1\n".encode(),
            f"{BANNER} array integer skew-symmetric\n2 2\n7\n".encode(),
        ],
    }


def main(folder: Path) -> None:
    for parser, seeds in make_seeds().items():
        (folder / parser).mkdir(parents=True, exist_ok=True)
        for number, seed in enumerate(seeds):
            (folder / parser / f"seed-{number}").write_bytes(seed)
        files = [file for pattern in SOURCES[parser] for file in (ROOT / "src").glob(pattern)]
        words = {w for file in files for w in re.findall(r'"([^"\\\s]{1,16})"', file.read_text())}
        lines = [f'"{word}"\n' for word in sorted(words) + EDGES]
        (folder / f"{parser}.dict").write_text("".join(lines))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
