"""The races that `trace` finds in random scripts, held to a search of all pairs of accesses."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from convlab import cuda
from convlab.simulator import trace


def scripted(script, cells):
    i = cuda.grid(1)
    for step in range(len(script)):
        action, thread, cell = script[step, 0], script[step, 1], script[step, 2]
        if action == 0:
            cuda.syncthreads()
        elif action == 1:
            members = script[step, 3]
            if members >> cuda.laneid & 1:
                cuda.syncwarp(members)
        elif i == thread:
            if action == 2:
                cells[cell] = step + 1
            elif action == 3:
                cuda.atomic.add(cells, cell, 100)
            else:
                _ = cells[cell]


def steps(masks):
    threads = st.sampled_from([0, 1, 2, 32, 33, 64])
    step = st.tuples(st.integers(0, 5), threads, st.integers(0, 1), st.sampled_from(masks))
    return st.lists(step, min_size=2, max_size=7)


def has_race(script):
    def races(i, j):
        (a, one, here, _), (b, other, there, _) = script[i], script[j]
        after = {one}  # the threads that are ordered after step i
        for action, _, _, mask in script[i:j]:
            if action == 0:
                after = {t for t in range(128) if t // 64 == one // 64}
            elif action == 1:
                warps = {t // 32 for t in after if mask >> t % 32 & 1}
                after |= {t for t in range(128) if t // 32 in warps and mask >> t % 32 & 1}
        harmless = min(a, b) < 2 or a == b == 3 or min(a, b) > 3
        return here == there and other not in after and not harmless

    return any(races(i, j) for j in range(len(script)) for i in range(j))


@settings(max_examples=300)
@given(steps([0xFFFFFFFF]))
def test_races_are_those_that_a_search_of_all_pairs_finds(script):
    t = trace(scripted)[2, 64](np.array(script), np.zeros(2, np.int64))
    assert bool(t.findings) == has_race(script)


@settings(max_examples=200)
@given(steps([0xFFFFFFFF, 0b011, 0b110]))
def test_a_syncwarp_orders_only_the_lanes_of_its_mask(script):
    t = trace(scripted)[2, 64](np.array(script), np.zeros(2, np.int64))
    assert bool(t.findings) == has_race(script)
