"""Where ptxas and NVRTC are found, and which is chosen. The doubles' cubins are their own paths."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from command import PROGRAM, Command

# CUDA 13 has dropped it, so the search goes on past a toolkit of that version.
EMIT = "emit sum --shape 10x37 --form binary -o cubin --target {}:sm_70"
SITE = "lib/python3.12/site-packages"

PTXAS = """#!/bin/sh
[ "$1" = --version ] && echo 'Cuda compilation tools, release {version}, V{version}.1' && exit
[ "$3" = sm_{arch} ] && printf %s "$0" >"$5" && exit
echo "ptxas fatal   : Value '$3' is not defined for option 'gpu-name'" && exit 255
"""


def install(toolkit: Path, backend: str, version: str = "12.4", arch: int = 70) -> str:
    if backend == "nvptx":
        path = toolkit / "bin" / "ptxas"
        path.parent.mkdir(parents=True)
        path.write_text(PTXAS.format(version=version, arch=arch))
        path.chmod(0o755)
    else:
        major, minor = version.split(".")
        path = toolkit / "lib" / f"libnvrtc.so.{major}"
        path.parent.mkdir(parents=True)
        shutil.copy(os.environ["FAKE_NVRTC"], path)
        path.with_name("describe").write_text(f"{major} {minor} {arch}")
    return str(path)


def compiler(cli: Command, backend: str) -> str:
    cli.run(EMIT.format(backend))
    return (cli.folder / "cubin").read_text()


def with_driver(cli: Command, version: int) -> None:
    cli.environment["LD_LIBRARY_PATH"] = os.environ["FAKE_CUDA"]
    cli.environment["FAKE_GPU_VERSION"] = str(version)


@pytest.fixture
def bare(tmp_path: Path) -> Command:
    if "FAKE_NVRTC" not in os.environ:
        pytest.skip("ctest sets FAKE_NVRTC")
    cli = Command(tmp_path, {"PATH": "/usr/bin", "HOME": str(tmp_path / "home")})
    process = cli.start(EMIT.format("cuda"))
    process.communicate()
    if process.returncode == 0:
        pytest.skip("this machine has a toolkit of CUDA 12")
    return cli


@pytest.mark.parametrize(
    ("backend", "wheel"),
    [
        ("nvptx", "nvidia/cu13"),
        ("nvptx", "nvidia/cuda_nvcc"),
        ("nvptx", "triton/backends/nvidia"),
        ("cuda", "nvidia/cu13"),
        ("cuda", "nvidia/cuda_nvrtc"),
    ],
)
@pytest.mark.parametrize(
    ("variable", "site"),
    [("VIRTUAL_ENV", SITE), ("CONDA_PREFIX", SITE), ("HOME", f".local/{SITE}"), ("PYTHONPATH", "")],
)
def test_wheels_are_found(
    bare: Command, backend: str, wheel: str, variable: str, site: str
) -> None:
    prefix = bare.folder / "my énv [1]"
    path = install(prefix / site / wheel, backend, "13.0" if "cu13" in wheel else "12.4")
    bare.environment[variable] = str(prefix)
    assert compiler(bare, backend) == path


def test_the_command_in_our_wheel_finds_its_neighbours_with_no_python(bare: Command) -> None:
    path = install(bare.folder / "site/nvidia/cuda_nvrtc", "cuda")
    program = bare.folder / "site/warpfold/bin/warpfold"
    program.parent.mkdir(parents=True)
    shutil.copy(PROGRAM, program)
    line = [str(program), *EMIT.format("cuda").split()]
    subprocess.run(line, cwd=bare.folder, env={"PATH": "/absent"}, check=True)
    program.unlink()
    assert (bare.folder / "cubin").read_text() == path


def test_the_working_folder_is_not_searched(bare: Command) -> None:
    install(bare.folder / "nvidia/cu13", "nvptx")
    assert ".target sm_70" in compiler(bare, "nvptx")


@pytest.mark.parametrize("backend", ["nvptx", "cuda"])
def test_the_first_that_suits_the_gpu_and_the_driver_is_taken(bare: Command, backend: str) -> None:
    wheels = bare.folder / "env" / SITE / "nvidia"
    install(bare.folder / "toolkit", backend, arch=60)
    newer = install(wheels / "cu13", backend, "13.0")
    older = install(wheels / ("cuda_nvcc" if backend == "nvptx" else "cuda_nvrtc"), backend)
    bare.environment["CUDA_HOME"] = str(bare.folder / "toolkit")
    bare.environment["VIRTUAL_ENV"] = str(bare.folder / "env")
    with_driver(bare, 13000)
    assert compiler(bare, backend) == newer
    with_driver(bare, 12020)
    assert compiler(bare, backend) == older
    Path(older).unlink()
    assert compiler(bare, backend) == newer  # The binary may be for another machine.


def test_the_advice_for_a_dropped_gpu_names_the_nvrtc_that_has_it(bare: Command) -> None:
    path = install(bare.folder / "toolkit", "cuda")
    Path(path).write_text("cut short")
    bare.environment["CUDA_HOME"] = str(bare.folder / "toolkit")
    _, err = bare.run(EMIT.format("cuda"), 2)
    assert "CUDA 13 has dropped sm_70" in err
    assert "nvidia-cuda-nvrtc-cu12" in err
    assert path in err


def test_clusters_need_nvrtc_12_1(bare: Command) -> None:
    def has_clusters() -> bool:
        space = bare.json("space sum --shape 2x16384 --target cuda")
        return "cluster" in space["domains"]["reduce"]

    with_driver(bare, 12040)
    install(bare.folder / "toolkit", "cuda", "12.0", 90)
    bare.environment["CUDA_HOME"] = str(bare.folder / "toolkit")
    assert not has_clusters()
    install(bare.folder / "home/.local" / SITE / "nvidia/cuda_nvrtc", "cuda", "12.1", 90)
    assert has_clusters()
