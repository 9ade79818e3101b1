"""The floor of arithmetic: as many f32 multiply-adds as the layer has, on registers alone."""

from functools import partial

import floor_peer
from job import Arrays, Call, Job, Prepared


def prepare(job: Job) -> Prepared:
    run = partial(floor_peer.library(job.folder).multiply_add, job.workload.multiply_adds, 1.0)

    def bind(_inputs: Arrays, _outputs: Arrays) -> Call:
        return lambda: (run(),)

    return Prepared({"multiply-add": bind})
