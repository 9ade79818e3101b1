"""TVM's MetaSchedule, on tensor expressions. A tuned kernel is kept, with the time that it took."""

import importlib
import json
import pickle
import shutil
import signal
import statistics
import sys
import time
from functools import cache, partial
from pathlib import Path
from types import ModuleType
from typing import Any

import tvm
from job import EPS, Arrays, Call, Job, LacksError, Prepared
from tvm import te, topi
from tvm.s_tir import meta_schedule
from worker import make_sets
from workloads import Workload

MEASURED_CALLS = 6
TIMEOUT = 120
# Many candidates reduce a row again for each of its elements, and would run for minutes.
HOPELESS_SECONDS = 2


def log_total(x: Any) -> tuple[Any, Any]:
    """Each row's peak, and the logarithm of its sum of exponentials about that."""
    peak = topi.max(x, 1, keepdims=True)
    return peak, topi.log(topi.sum(topi.fast_exp(x - peak), 1, keepdims=True))


def expressions(workload: Workload, inputs: list[Any]) -> list[Any]:
    """With fast_exp, which is as accurate as the check demands: exp is a scalar call to libm."""
    x, axis = inputs[0], None if workload.axis == "all" else workload.axis
    match workload.op:
        case "softmax":
            return [topi.nn.fast_softmax(x, axis)]
        case "log_softmax":
            peak, total = log_total(x)
            return [x - peak - total]
        case "cross_entropy":
            peak, total = log_total(x)
            label = inputs[1]
            return [te.compute(label.shape, lambda m: total[m, 0] - (x[m, label[m]] - peak[m, 0]))]
        case "layer_norm":
            return [topi.nn.layer_norm(*inputs, [1], EPS)]
        case "rms_norm":
            return [topi.nn.rms_norm(*inputs, [1], EPS)]
        case "add_rms_norm":
            total = x + inputs[1]
            return [topi.nn.rms_norm(total, inputs[2], [1], EPS), total]
        case "sum":
            return [topi.sum(x, axis)]
        case "argmax":
            return [topi.cast(topi.argmax(x, axis), "int64")]
        case "sddmm":
            row, col, u, v = inputs
            k = te.reduce_axis((0, u.shape[2]))
            shape = (row.shape[0], u.shape[1])
            return [te.compute(shape, lambda e, h: te.sum(u[row[e], h, k] * v[col[e], h, k], k))]
    raise LacksError("MetaSchedule does not schedule a loop whose bounds come from the data")


def tensors_of(inputs: Arrays, outputs: Arrays) -> list[Any]:
    return [tvm.runtime.from_dlpack(each) for each in (*inputs, *outputs)]


@cache
def measuring_sets(file: Path) -> list[list[Any]]:
    return [tensors_of(*each) for each in make_sets(pickle.loads(file.read_bytes()))]


def evaluate(module: Any, _device: object, _config: object, sets: list[list[Any]]) -> list[float]:
    """Times a candidate as it will be judged: cold. TVM's own way is warm, and takes longer."""
    times = []
    for turn in range(1 + MEASURED_CALLS):
        signal.alarm(HOPELESS_SECONDS)  # It ends this process, and TVM starts another.
        try:
            start = time.perf_counter()
            module["main"](*sets[turn % len(sets)])
            times.append(time.perf_counter() - start)
        finally:
            signal.alarm(0)
        if turn and sum(times) > 0.1:
            break
    return [statistics.median(times[1:])]


def register_intrinsics() -> None:
    """The host's alone, and off the clock: all of them take over a minute, and f32 uses none.

    TVM's default builder would import them again in each process of each round, so ours does not.
    """
    package = "tvm.s_tir.tensor_intrin"
    for other in ("arm_cpu", "cuda", "hexagon", "riscv_cpu", "rocm"):
        sys.modules[f"{package}.{other}"] = ModuleType(other)
    importlib.import_module(package)


def function_of(job: Job) -> Any:
    inputs = [te.placeholder(each.shape, each.dtype.name) for each in job.inputs]
    return te.create_prim_func(inputs + expressions(job.workload, inputs))


def tune(job: Job, folder: Path) -> None:
    function = function_of(job)
    # Without fast-math, LLVM may not vectorize a reduction.
    cpu = tvm.target.codegen.llvm_get_system_cpu()
    settings = {"kind": "llvm", "mcpu": cpu, "num-cores": job.threads, "fast-math": True}
    target = tvm.target.Target(settings)
    shutil.rmtree(folder, ignore_errors=True)  # A run that was cut short has no true wall time.
    folder.mkdir(parents=True)
    data = folder / "job.pickle"
    data.write_bytes(pickle.dumps(job))

    register_intrinsics()
    start = time.perf_counter()
    builder = meta_schedule.builder.LocalBuilder(
        max_workers=job.threads,
        timeout_sec=TIMEOUT,
        f_build=lambda module, target, _: tvm.tirx.build(module, target),
    )
    runner = meta_schedule.runner.LocalRunner(
        timeout_sec=TIMEOUT,
        f_alloc_argument=lambda *_: measuring_sets(data),
        f_run_evaluator=evaluate,
    )
    try:
        database = meta_schedule.tune_tir(
            function,
            target,
            str(folder),
            job.tvm_trials,
            builder=builder,
            runner=runner,
            num_tuning_cores=job.threads,
            seed=1,
        )
    finally:
        runner.pool.shutdown()
        data.unlink()
    schedule = meta_schedule.tir_integration.compile_tir(database, function, target)
    if schedule is None:
        raise LacksError(f"none of its {job.tvm_trials} trials ran; see tvm/{folder.name}/logs")
    tvm.tirx.build(schedule.mod, target).export_library(str(folder / "kernel.so"))
    notes = {"tuning_seconds": time.perf_counter() - start, "trials": len(database)}
    (folder / "notes.json").write_text(json.dumps(notes))


def prepare(job: Job) -> Prepared:
    folder = (
        job.folder / "tvm" / f"{job.workload.name}-{job.tvm_trials}-trials-{job.threads}-threads"
    )
    if not (folder / "notes.json").exists():
        tune(job, folder)
    kernel = tvm.runtime.load_module(str(folder / "kernel.so"))["main"]

    def bind(inputs: Arrays, outputs: Arrays) -> Call:
        return partial(kernel, *tensors_of(inputs, outputs))

    return Prepared({"tuned": bind}, json.loads((folder / "notes.json").read_text()))
