"""The installed package, moved, and used outside the checkout with a clean environment."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("BUILD", ROOT / "build"))


def sh(script: str, folder: Path, prefix: Path) -> str:
    """Gives stdout. The script knows the package as $PREFIX."""
    environment = {
        "PATH": "/usr/bin:/bin",
        "PREFIX": str(prefix),
        "PKG_CONFIG_PATH": str(prefix / "lib/pkgconfig"),
    }
    done = subprocess.run(
        ["bash", "-euc", script], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def install(folder: Path, *options: str) -> Path:
    command = ["cmake", "--install", BUILD, "--prefix", folder / "first", "--strip", *options]
    subprocess.run(list(map(str, command)), check=True, capture_output=True)
    return (folder / "first").rename(folder / "moved")


@pytest.fixture(scope="module")
def prefix(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return install(tmp_path_factory.mktemp("all"))


@pytest.fixture(scope="module")
def runtime_only(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return install(tmp_path_factory.mktemp("runtime"), "--component", "runtime")


@pytest.fixture
def work(tmp_path: Path) -> Path:
    return Path(shutil.copytree(ROOT / "examples", tmp_path / "examples"))


STRICT = "-Wall -Wextra -Werror"
CMAKE = f"""
CC=gcc CXX=g++ CXXFLAGS='{STRICT}' cmake -G Ninja -B b -DCMAKE_PREFIX_PATH="$PREFIX" >&2
cmake --build b >&2
"""
TUNE_AND_EXPORT = """
"$PREFIX/bin/warpfold" tune softmax --shape 1..64x1000 --target cpu --cache warm --trials 2
"$PREFIX/bin/warpfold" export -o kernels.bundle
"""
# The fallback serves wherever it was timed faster than the tuned kernels.
SERVED = re.compile("softmax 37x1000 is correct, by the (nearest|default) kernel")


def test_the_command_makes_a_bundle_that_needs_only_the_runtime(
    work: Path, prefix: Path, runtime_only: Path
) -> None:
    sh(TUNE_AND_EXPORT, work, prefix)
    assert SERVED.search(sh(f"{CMAKE} b/softmax kernels.bundle", work, runtime_only))
    assert not (work / "b/tune").exists()
    flags = '$(pkg-config --cflags --libs warpfold-runtime) -lm -Wl,-rpath,"$PREFIX/lib"'
    script = f"gcc -std=c11 {STRICT} softmax.c {flags}; ./a.out kernels.bundle"
    assert SERVED.search(sh(script, work, runtime_only))


def test_a_program_tunes_and_exports_through_find_package(work: Path, prefix: Path) -> None:
    out = sh(f"{CMAKE} b/tune; b/softmax softmax.bundle", work, prefix)
    assert ("37x1000 gets " in out, "(nearest)" in out) == (True, True)
    assert SERVED.search(out)


def test_the_library_finds_the_command_from_a_relative_path(work: Path, prefix: Path) -> None:
    (work / "link").symlink_to(prefix / "lib")
    script = f"g++ -std=c++20 {STRICT} tune.cpp $(pkg-config --cflags --libs warpfold)"
    assert "(nearest)" in sh(f"{script}; LD_LIBRARY_PATH=link ./a.out", work, prefix)


def test_a_missing_component_is_named(work: Path, runtime_only: Path) -> None:
    lists = work / "CMakeLists.txt"
    lists.write_text(lists.read_text().replace("OPTIONAL_COMPONENTS ", ""))
    script = '! cmake -G Ninja -B b -DCMAKE_PREFIX_PATH="$PREFIX" 2>&1'
    assert "'tuning' is not installed" in sh(script, work, runtime_only)


def test_the_runtime_is_small_and_nothing_loads_llvm(prefix: Path, runtime_only: Path) -> None:
    assert (runtime_only / "lib/libwarpfold_runtime.so").stat().st_size < 2_000_000
    assert not (runtime_only / "bin").exists()
    loaded = sh("ldd lib/libwarpfold_runtime.so lib/libwarpfold.so bin/warpfold", prefix, prefix)
    assert "libc.so" in loaded
    assert ("llvm" in loaded.lower(), "not found" in loaded) == (False, False)


def test_what_is_built_loads_no_library_from_the_current_folder() -> None:
    entries = sh("readelf -d warpfold src/libwarpfold.so src/libwarpfold_runtime.so", BUILD, BUILD)
    assert ("(NEEDED)" in entries, "PATH)" in entries) == (True, False)


def test_the_tuning_library_exports_only_its_api(prefix: Path) -> None:
    symbols = sh("nm -DC --defined-only -j lib/libwarpfold.so", prefix, prefix).splitlines()
    assert "warpfold::tuning::version()" in symbols
    assert [symbol for symbol in symbols if "warpfold::tuning::" not in symbol] == []


def test_no_text_file_names_the_checkout_or_the_first_prefix(prefix: Path) -> None:
    files = [path for path in prefix.rglob("*") if path.suffix in (".cmake", ".pc")]
    assert len(files) > 4
    for text in (path.read_text() for path in files):
        assert (str(ROOT) in text, str(prefix.parent) in text) == (False, False)


def test_plain_cmake_chooses_clang_and_optimises(tmp_path: Path) -> None:
    sh(f"CXX=g++ cmake -S '{ROOT}' -B b", tmp_path, tmp_path)
    cache = (tmp_path / "b/CMakeCache.txt").read_text()
    assert ("/clang++-22\n" in cache, "CMAKE_BUILD_TYPE:STRING=Release" in cache) == (True, True)
    script = f"! cmake -S '{ROOT}' -B c -DCMAKE_CXX_COMPILER=g++ 2>&1"
    assert "is built with clang" in sh(script, tmp_path, tmp_path)
