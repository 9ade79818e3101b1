"""A bundle, through the Python package."""

import dataclasses
import importlib
from typing import Any

from job import Arrays, Call, Job, Prepared, Record
from worker import make_sets
from workloads import Workload


def arguments(workload: Workload, inputs: Arrays, outputs: Arrays) -> tuple[Arrays, dict[str, Any]]:
    named: dict[str, Any] = {"out": outputs[0] if len(outputs) == 1 else tuple(outputs)}
    if workload.axis != -1:
        named["axis"] = workload.axis
    if workload.op == "spmm":  # Its third input is the optional weight.
        *inputs, named["x"] = inputs
    return inputs, named


def prepare(job: Job) -> Prepared:
    # By name, since this folder's types are checked without the package.
    operator = importlib.import_module("warpfold").load(job.bundle)[job.workload.op]

    def bind(inputs: Arrays, outputs: Arrays) -> Call:
        given, named = arguments(job.workload, inputs, outputs)

        def call() -> None:
            operator(*given, **named)

        return call

    given, named = arguments(job.workload, *make_sets(dataclasses.replace(job, sets=1))[0])
    choice = operator.lookup(*given, **named)
    notes: Record = {"config": dict(choice.config), "match": choice.match}
    return Prepared({"bundle": bind}, notes)
