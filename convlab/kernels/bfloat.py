"""Every float16 job serves bfloat16 too: one constant changes what `Half` in common.cuh means."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from convlab.gpu import launches
from convlab.gpu.job import Job

OFF = {"BFLOAT": 0}  # as a job is planned


def bfloat_job(job_for: Callable[..., Job], *arguments: Any) -> Job:
    """The job that `job_for(*arguments)` plans, compiled for bfloat16."""
    job = job_for(*arguments)
    return replace(job, constants=job.constants | {"BFLOAT": 1})


def load(job_for: Callable[..., Job], *arguments: Any, dtype: np.dtype[Any]) -> Callable[..., None]:
    """Like `launches.load`, for arrays of this type."""
    if dtype.itemsize == 2 and dtype != np.float16:
        return launches.load(bfloat_job, job_for, *arguments)
    return launches.load(job_for, *arguments)
