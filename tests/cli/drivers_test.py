"""The command on the doubles of old drivers."""

import os
import subprocess
import sys

import pytest
from command import Command

# Prints how many of the bundle's PTX modules the driver refuses.
COUNT_REFUSED = """
import ctypes, sqlite3
cuda, handle = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
assert cuda.cuInit(0) == cuda.cuDevicePrimaryCtxRetain(ctypes.byref(handle), 0) == 0
assert cuda.cuCtxPushCurrent_v2(handle) == 0
rows = sqlite3.connect("bundle").execute("SELECT bytes FROM binaries WHERE format = 'ptx'")
codes = [cuda.cuModuleLoadDataEx(ctypes.byref(handle), ptx, 0, None, None) for (ptx,) in rows]
assert codes
print(len(codes) - codes.count(0))
"""


def refused(cli: Command, version: int) -> int:
    environment = cli.environment | {"FAKE_GPU_VERSION": str(version)}
    line = [sys.executable, "-c", COUNT_REFUSED]
    return int(subprocess.check_output(line, cwd=cli.folder, env=environment))


@pytest.mark.parametrize("target", ["cuda:sm_80", "nvptx:sm_90", "nvptx:sm_100"])
def test_a_bundle_loads_on_the_driver_that_export_names(fake_gpu: Command, target: str) -> None:
    probe = fake_gpu.start(f"emit sum --shape 4x4 --target {target} --form asm")
    if "no NVRTC" in probe.communicate()[1]:
        pytest.skip("NVRTC is not installed")
    (device,) = fake_gpu.json(f"export -o bundle --op sum --target {target}")["devices"]
    major, minor = map(int, device["driver"].removeprefix("CUDA ").split("."))
    version = 1000 * major + 10 * minor
    assert version in {"80": [12000], "90": [12000, 12010], "100": [12070]}[target.split("_")[1]]
    assert refused(fake_gpu, version) == 0
    assert version == 12000 or refused(fake_gpu, version - 10) > 0


def test_export_says_the_driver_only_for_nvidia(cli: Command) -> None:
    out = cli.text("export -o bundle --op copy --device A100 --device MI300X")
    assert [line for line in out.splitlines() if "driver" in line] == [
        "A100 needs a driver for CUDA 12.0 or later"
    ]


def test_the_oldest_driver_gets_no_clusters(fake_gpu: Command) -> None:
    problem = "softmax --shape 8x131072"
    fake_gpu.environment["FAKE_GPU_VERSION"] = "12010"
    assert "cluster" in fake_gpu.json(f"space {problem}")["domains"]["reduce"]
    fake_gpu.environment["FAKE_GPU_VERSION"] = "12000"
    assert "cluster" not in fake_gpu.json(f"space {problem}")["domains"]["reduce"]
    assert "\n.version 7.8\n" in fake_gpu.text(f"emit {problem}")


def test_candidates_stay_out_of_the_jit_cache(fake_gpu: Command) -> None:
    cache = fake_gpu.folder / "cache"
    cache.mkdir()
    fake_gpu.environment |= {
        "CUDA_CACHE_PATH": str(cache),
        "CUDA_CACHE_DISABLE": "0",
        "FAKE_GPU_VERSION": "12000",
    }
    # A ptxas of CUDA 13 leaves the compiling to this driver. Others' cubins never reach the cache.
    result = fake_gpu.json("tune sum --shape 10x37 --cache warm --trials 3")
    assert (result["measured"], result["failed"]) == (3, 0)
    assert not list(cache.iterdir())
    fake_gpu.run("export -o bundle")
    assert refused(fake_gpu, 12000) == 0
    assert list(cache.iterdir())


@pytest.mark.parametrize(("card", "model"), [(7, "RX 7900 XTX"), (0, "MI300X")])
def test_hip_6_2_leaves_the_space_whole(fake_gpu: Command, card: int, model: str) -> None:
    line = "space softmax --shape 64x32768 --list"
    described = Command(fake_gpu.folder).text(f"{line} --device '{model}'")
    fake_gpu.environment |= {
        "LD_LIBRARY_PATH": os.environ["FAKE_HIP"],
        "LD_PRELOAD": "",
        "FAKE_GPU_CARDS": str(card),
        "FAKE_GPU_VERSION": "60200000",
    }
    assert fake_gpu.text(f"{line} --target rocm").splitlines() == described.splitlines()
