"""Running a job on a GPU with poison round every buffer."""

from dataclasses import replace

import numpy as np

from convlab.gpu import launches, runtime

GUARD = 16384  # bytes on each side


def run_guarded(job, first, second, like_result, bias, residual):
    """Return the result. A stray read spoils it, and a stray write spoils a guard."""
    cupy, wholes = runtime.cupy(), []

    def guarded(shape, dtype, values=None):
        size = int(np.prod(shape)) * np.dtype(dtype).itemsize
        wholes.append(cupy.full(size + 2 * GUARD, 255, np.uint8))
        array = wholes[-1][GUARD:-GUARD].view(dtype).reshape(shape)
        if values is not None:
            array[...] = cupy.asarray(values)
        return array

    inputs = first, second, bias, residual
    buffers = [None if a is None else guarded(a.shape, a.dtype, a) for a in inputs]
    buffers.insert(2, guarded(like_result.shape, like_result.dtype))
    # The workspace needs guards too, so it is passed in like the arguments.
    buffers += [guarded((size,), np.uint8) for size in job.workspace.values()]
    arguments = (*job.arguments, *job.workspace)
    launches.LoadedJob(replace(job, arguments=arguments, workspace={}))(*buffers)
    assert all((whole[:GUARD] == 255).all() and (whole[-GUARD:] == 255).all() for whole in wholes)
    return buffers[2]
