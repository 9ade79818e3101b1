"""A user's own CUDA and HIP kernels: through the vendors' compilers, and in the emulator."""

import shutil
from pathlib import Path

import pytest

FILE = """\
name = "weighted"
inputs = ["x[m, n]", "w[n]", "y[m]"]
outputs = ["y[m]"]
compute = ["y[m] = y[m] + sum(n: x[m, n] * w[n])"]

[kernel]
source = "k.cu"
entry = "weighted<float, THREADS>"
arguments = ["x", "y", "n: i32"]
grid = ["2", "m // 2"]
block = ["THREADS", 2]
shared = "8 * THREADS"
constant = { weights = "w" }

[space]
THREADS = [64, 128]
"""
SOURCE = """\
__constant__ float weights[256];
template <typename T, int kThreads>
__global__ void __launch_bounds__(2 * kThreads) weighted(const T* x, T* y, int n) {
  extern __shared__ float sums[];
  float* partial = sums + threadIdx.y * kThreads;
  const int row = blockIdx.y * blockDim.y + threadIdx.y, lane = threadIdx.x;
  T sum = 0;
  for (int i = blockIdx.x * kThreads + lane; i < n; i += gridDim.x * kThreads)
    sum += x[row * n + i] * weights[i];
  partial[lane] = sum;
  __syncthreads();
  sum = partial[kThreads - 1 - lane];
  for (int by = warpSize / 2; by > 0; by /= 2) sum += SHUFFLE(sum, by);
  if (lane % warpSize == 0) atomicAdd(&y[row], sum);
}
"""
SHUFFLES = {"cu": "__shfl_down_sync(~0u, ", "hip": "__shfl_down("}
PROBLEM = "k.toml --shape 4x200"


def write(cli, suffix, old="", new=""):
    (cli.folder / "k.toml").write_text(FILE.replace(".cu", f".{suffix}").replace(old, new))
    source = SOURCE.replace("SHUFFLE(", SHUFFLES[suffix]).replace(old, new)
    (cli.folder / f"k.{suffix}").write_text(source)


@pytest.mark.parametrize("suffix", ["cu", "hip"])
def test_a_right_kernel_passes_in_the_emulator(cli, suffix):
    write(cli, suffix)
    checked = cli.json(f"check {PROBLEM} --emulate")
    assert (checked["checked"], checked["failed"], checked["reference"]) == (2, 0, "formulas")


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("__syncthreads();", "", ["k.cu:1", "races with"]),
        ("__syncthreads();", "__syncwarp();", ["races with"]),
        (
            "T sum = 0;",
            "T sum = 0; if (lane < 9) __syncthreads();",
            ["k.cu:7", "a different barrier"],
        ),
        ("i < n;", "i <= n;", ["k.cu:9:", "is outside"]),
        ("atomicAdd(&y[row], sum)", "y[row] += sum", ["k.cu:14:", "races with"]),
        ("T sum = 0;", "T sum = 0 * y[row];", ["k.cu:", "races with"]),
        ("T sum = 0;", "T sum = tex1D(0);", ["k.cu:7:", "models only a part"]),
        ("partial[lane] = sum;", "if (lane > 0) partial[lane] = sum;", ["nan, but should be"]),
        ("weights[256]", "weights[100]", ["has 400 bytes, and its tensor 800"]),
        ("n: i32", "n: f32", ["a type in `arguments`"]),
    ],
)
def test_the_emulator_finds_a_fault_and_its_line(cli, old, new, words):
    write(cli, "cu", old, new)
    (failure,) = cli.json(f"check {PROBLEM} --emulate --config THREADS=64", 1)["failures"]
    for each in words:
        assert each in failure["message"]


def test_syncwarp_orders_the_lanes_of_one_warp(cli):
    old = "__syncthreads();\n  sum = partial[kThreads - 1 - lane];"
    write(cli, "cu", old, "__syncwarp(); sum = partial[lane ^ 31];")
    assert cli.json(f"check {PROBLEM} --emulate --config THREADS=64")["failed"] == 0


def test_unwritten_shared_memory_may_be_read_and_dropped(cli):
    write(cli, "cu", "T sum = 0;", "T sum = 0; __shared__ volatile float spare[1]; sum * spare[0];")
    assert cli.json(f"check {PROBLEM} --emulate --config THREADS=64")["failed"] == 0


def test_our_own_cuda_target_is_emulated(cli):
    assert (
        cli.json("check softmax --shape 10x37 --target cuda:sm_90 --emulate --sample 3")["failed"]
        == 0
    )


@pytest.mark.parametrize("suffix", ["cu", "hip"])
def test_the_vendors_compiler_builds_it_and_names_a_bad_line(cli, suffix):
    write(cli, suffix)
    process = cli.start(f"emit {PROBLEM} --form binary -o binary")
    if "install" in (error := process.communicate()[1]):
        pytest.skip(error)
    assert process.returncode == 0, error
    assert b"_Z8weightedIfLi64EE" in (cli.folder / "binary").read_bytes()
    write(cli, suffix, "T sum = 0;", "T sum = absent;")
    error = cli.run(f"emit {PROBLEM} --form binary -o binary", 2)[1]
    assert f"k.{suffix}(7)" in error or f"k.{suffix}:7:" in error


def test_a_cuda_kernel_is_tuned_and_exported_on_the_drivers_double(fake_gpu):
    """The double computes every launch as a sum, and its times mean nothing."""
    text = FILE.replace(', "w[n]", "y[m]"', "").replace('constant = { weights = "w" }', "")
    text = text.replace("y[m] + sum(n: x[m, n] * w[n])", "sum(n: x[m, n])")
    write(fake_gpu, "cu")
    (fake_gpu.folder / "k.toml").write_text(text.replace("n: i32", "m: i32"))
    process = fake_gpu.start("tune k.toml --shape 10x37")
    if "no NVRTC" in (error := process.communicate()[1]):
        pytest.skip(error)
    assert fake_gpu.query("SELECT status FROM trials") == ["correct", "correct"]
    assert "fake GPU:" not in error
    assert fake_gpu.json("export -o bundle")["devices"][0]["timed"] == 1


def test_a_t1_file_of_kernel_tuner_runs_in_the_emulator(cli):
    shutil.copy(Path(__file__).parents[1] / "kernels" / "smooth.json", cli.folder)
    space = cli.json("space smooth.json")
    assert (space["size"], space["default"]["block_size_x"]) == (10, 16)
    assert "smooth.json:14:" in cli.run("check smooth.json --emulate", 2)[1]
    (cli.folder / "smooth.cu").write_text("""\
__constant__ float weights[8];
__global__ void smooth(float* y, const float* x, const float*, int width) {
  static_assert(kernel_tuner == 1 && grid_size_x == (39 + block_size_x) / block_size_x, "");
  const int i = blockIdx.x * block_size_x + threadIdx.x;
  const int j = blockIdx.y * block_size_y + threadIdx.y;
  if (i >= width || j >= 6) return;
  float sum = 0;
#pragma unroll loop_unroll_factor_k
  for (int k = 0; k < taps; ++k) sum += weights[k] * x[j * (width + taps - 1) + i + k];
  y[j * width + i] = sum + (block_size_y == 1);
}
""")
    checked = cli.json("check smooth.json --emulate --sample 10", 1)
    assert checked["reference"] == "the default config"
    assert [failure["config"]["block_size_y"] for failure in checked["failures"]] == [1, 1]
