"""Each kernel here says what `trace` must find in it: a line that ends `# kind` has that finding.

Every one runs as 3 blocks of 64 threads, on random float32 x and y and zeroed int32 counts.
"""

import inspect
import re

import numpy as np
import pytest
from numba import float32, int32, uint32

from convlab import cuda
from convlab.simulator import trace

KERNELS = []


def case(kernel):
    KERNELS.append(kernel)
    return kernel


@case
def stray_indices(x, y, counts):
    i, rows = cuda.grid(1), x.reshape(12, 16)
    a = rows[0, i % 17]  # out-of-bounds
    b = x[i - 1]  # negative-index
    c = x[uint32(i - 1)]  # out-of-bounds
    d = x[8:16][i % 9]  # out-of-bounds
    e = (1, 2, 3)[i % 4]  # out-of-bounds
    y[i] = a + b + c + d + float32(e) + x[-1] + rows[-2, 0]


@case
def guards_that_short_circuit(x, y, counts):
    i = cuda.grid(1)
    if i > 0 and x[i - 1] > 0 or i + 1 < x.size and x[i + 1] > 0:
        y[i] = x[i + 5] if i + 5 < x.size else 0.0


@case
def missing_barrier(x, y, counts):
    tile, t = cuda.shared.array(64, float32), cuda.threadIdx.x
    tile[t] = x[t]
    y[cuda.grid(1)] = tile[63 - t]  # race


@case
def race_that_comes_out_right(x, y, counts):
    i = cuda.grid(1)
    if i < 191:
        counts[i] = counts[i + 1]  # race


@case
def barriers_do_not_order_blocks(x, y, counts):
    i = cuda.grid(1)
    y[i] = x[i]
    cuda.syncthreads()
    x[i] = y[(i + 64) % 192]  # race


@case
def barriers_order_global_memory_in_a_block(x, y, counts):
    i = cuda.grid(1)
    y[i] = x[i]
    cuda.syncthreads()
    x[i] = y[i ^ 63]


@case
def blocks_write_one_cell(x, y, counts):
    if cuda.threadIdx.x == 0:
        y[0] = x[cuda.blockIdx.x]  # race


@case
def lost_updates_that_store_one_value(x, y, counts):
    counts[0] += 1  # race


@case
def a_long_private_sum_and_then_a_neighbour(x, y, counts):
    i = cuda.grid(1)
    for trip in range(6):
        y[i] += x[i]
        counts[i // 2] = trip * (trip > 3) * i  # race
    x[i] = y[i ^ 1]  # race


@case
def the_same_value_from_all(x, y, counts):
    cell = cuda.shared.array(1, float32)
    counts[0] = 1
    cell[0] = x[0]
    y[cuda.grid(1)] = cell[0]


@case
def syncwarp_orders_a_warp_only(x, y, counts):
    tile, t = cuda.shared.array(64, float32), cuda.threadIdx.x
    tile[t] = x[t]
    cuda.syncwarp()
    near = tile[t ^ 1]
    y[cuda.grid(1)] = near + tile[t ^ 32]  # race


@case
def reduction_with_a_warp_tail(x, y, counts):
    tile, t = cuda.shared.array(64, float32), cuda.threadIdx.x
    tile[t] = x[cuda.grid(1)]
    cuda.syncthreads()
    step = 32
    while step and t < 32:
        if t < step:
            tile[t] += tile[t + step]
        cuda.syncwarp()
        step //= 2
    if t == 0:
        cuda.atomic.add(y, 0, tile[0])


@case
def scan_in_place(x, y, counts):
    tile, t = cuda.shared.array(64, float32), cuda.threadIdx.x
    tile[t] = x[t]
    for shift in range(6):
        cuda.syncthreads()
        if t >= 1 << shift:
            tile[t] += tile[t - (1 << shift)]  # race


@case
def histogram_read_too_soon(x, y, counts):
    bins, t = cuda.shared.array(64, int32), cuda.threadIdx.x
    bins[t] = 0
    cuda.syncthreads()
    cuda.atomic.add(bins, t // 2, 1)
    cuda.atomic.add(counts, t, bins[t])  # race


@case
def compare_and_swap_loop(x, y, counts):
    old = counts[0]
    while True:
        seen = cuda.atomic.cas(counts, 0, old, old + 1)
        if seen == old:
            break
        old = seen


@case
def last_block_adds_up(x, y, counts):
    if cuda.threadIdx.x == 0:
        y[cuda.blockIdx.x] = x[cuda.blockIdx.x]
        cuda.threadfence()
        if cuda.atomic.add(counts, 0, 1) == 2:
            y[0] += y[1] + y[2]


@case
def two_types_in_one_memory(x, y, counts):
    t = cuda.threadIdx.x
    cuda.shared.array(0, float32)[t] = x[t]
    counts[cuda.grid(1)] = cuda.shared.array(0, np.int64)[t // 2]  # race


@case
def unwritten_memory(x, y, counts):
    tile, own, t = cuda.shared.array(64, float32), cuda.local.array(2, float32), cuda.threadIdx.x
    if t < 60 or cuda.blockIdx.x == 0:
        tile[t] = own[0] = x[t]
    cuda.syncthreads()
    a = tile[63 - t]  # uninitialized
    b = own[0]  # uninitialized
    if t < 60:
        y[cuda.grid(1)] = a + b + own[0] + tile[t]


@case
def a_warp_skips_a_barrier(x, y, counts):
    if cuda.threadIdx.x < 32:
        cuda.syncthreads()  # barrier-divergence
    y[cuda.grid(1)] = 0
    return


@case
def barriers_on_different_trips(x, y, counts):
    for trip in range(2):
        if (cuda.threadIdx.x + trip) % 2:
            cuda.syncthreads()  # barrier-divergence


@case
def warps_meet_on_different_trips(x, y, counts):
    for trip in range(2):
        if cuda.threadIdx.x // 32 == trip:
            cuda.syncthreads()  # barrier-divergence


@case
def warps_that_share_memory_meet_on_different_trips(x, y, counts):
    tile, t, trip = cuda.shared.array(64, float32), cuda.threadIdx.x, 0
    tile[t] = x[t]
    for r in range(2):
        if t // 32 == r:
            cuda.syncthreads()  # barrier-divergence
    while trip < 2:
        if t // 32 != trip:
            cuda.syncthreads()  # barrier-divergence
        trip += 1


@case
def uneven_loops_between_barriers(x, y, counts):
    tile, t = cuda.shared.array(64, float32), cuda.threadIdx.x
    for r in range(4):
        for _ in range(t % 3):
            tile[t] = x[t]
        if r % 2:
            cuda.syncthreads()


@case
def a_store_of_the_value_that_others_read(x, y, counts):
    if cuda.grid(1) < 32:
        counts[cuda.threadIdx.x] = counts[0]  # race


@case
def callers_outside_their_mask(x, y, counts):
    v = cuda.shfl_down_sync(0xFFFF, x[cuda.grid(1)], 1)  # barrier-divergence
    n = cuda.ballot_sync(1, v > 0)  # barrier-divergence
    cuda.syncwarp(0xFF)  # barrier-divergence
    y[cuda.grid(1)] = v
    counts[cuda.grid(1)] = n


@case
def shuffles_from_outside_the_mask(x, y, counts):
    i = cuda.grid(1)
    if cuda.threadIdx.x < 8:
        v = cuda.shfl_down_sync(0xFF, x[i], 16)
        y[i] = x[i] + v  # uninitialized
        counts[i] = counts[i + cuda.shfl_down_sync(0xFF, 0, 4) ** 2 // 2]  # uninitialized
        y[i] = cuda.selp(i < 0, v, x[i])
        if v > 0:  # uninitialized
            y[i] = 1


@case
def shuffles_from_lanes_that_returned(x, y, counts):
    v = x[cuda.grid(1)]
    if cuda.threadIdx.x >= 48:
        return
    for step in (16, 8, 4, 2, 1):
        other = cuda.shfl_down_sync(0xFFFFFFFF, v, step)
        if other > v:
            v = other
    if cuda.threadIdx.x == 0:
        y[cuda.blockIdx.x] = v
    if cuda.threadIdx.x == 32:
        y[cuda.blockIdx.x + 3] = v  # uninitialized


@case
def half_a_warp_sums_and_its_garbage_goes_unused(x, y, counts):
    if cuda.threadIdx.x < 16:
        for row in range(2):
            total = most = x[cuda.grid(1) + row]
            for step in (8, 4, 2, 1):
                total += cuda.shfl_down_sync(0xFFFF, total, step)
                other = cuda.shfl_down_sync(0xFFFF, most, step)
                if other > most:
                    most = other
            if cuda.threadIdx.x == 0:
                y[cuda.blockIdx.x] = total + most


@case
def half_warps_sync_apart(x, y, counts):
    tile, t = cuda.shared.array(64, float32), cuda.threadIdx.x
    tile[t] = x[t]
    cuda.syncwarp(0xFFFF << (t & 16))
    near = tile[t ^ 1]
    far = tile[t ^ 16]  # race
    cuda.syncwarp()
    y[cuda.grid(1)] = near + far + tile[t ^ 16]


@case
def threads_go_past_a_barrier_and_then_return(x, y, counts):
    if cuda.threadIdx.x < 16:
        cuda.syncthreads()  # barrier-divergence
    if cuda.threadIdx.x > 0:
        return
    y[cuda.blockIdx.x] = 0


@case
def a_stray_row_is_reported_once(x, y, counts):
    row = y.reshape(96, 2)[cuda.grid(1)]  # out-of-bounds
    row[0] = x[cuda.grid(1)]


@case
def returned_threads_do_not_count(x, y, counts):
    t = cuda.threadIdx.x
    if cuda.blockIdx.x == 1:
        cuda.syncthreads()
    for trip in range(3):
        if t < 50 - 20 * trip:
            cuda.syncthreads()
        else:
            return


@case
def accidental_float64(x, y, counts):
    i = cuda.grid(1)
    a = x[i] * 0.5  # float64
    b = x[i] / x.size  # float64
    y[i] = float32(a) + float32(b) * float32(1 / 9) if x[i] > 0.5 else 0
    y[i] = max(y[i], 0.0)  # float64
    if i < 0:
        y[i] *= 2.0


@case
def endless_inner_loop(x, y, counts):
    for _ in range(2):
        n = cuda.threadIdx.x
        while n != 0:  # timeout
            for _ in range(3):
                n -= 2


@pytest.mark.parametrize("kernel", KERNELS)
def test_findings_are_exactly_those_marked(kernel, rng):
    x, y = rng.random((2, 192), np.float32)
    t = trace(kernel, steps=2000)[3, 64, 0, 256](x, y, np.zeros(192, np.int32))
    marks = (re.search(r"\S.*# ([a-z0-9-]+)$", line) for line in inspect.getsourcelines(kernel)[0])
    assert [(f.kind, f.line) for f in t.findings] == [(m[1], m[0]) for m in marks if m]


def test_a_finding_says_who_where_and_how_often():
    arrays = np.ones(192, np.float32), np.ones(192, np.float32), np.zeros(192, np.int32)
    first = trace(stray_indices)[3, 64](*arrays).findings[0]
    assert (first.block, first.thread, first.index) == ((0, 0, 0), (16, 0, 0), (0, 16))
    assert first.count == 192 // 17 and "rows[0, 16]" in first.message
    (race,) = trace(missing_barrier)[3, 64](*arrays).findings
    assert (race.hazard, race.space, race.other.text) == ("write-read", "shared", "tile[t] = x[t]")
    assert race.other.text in race.message and "syncthreads" in race.message


def test_races_across_batches_and_overlapping_arguments():
    def shift(x, y):
        if cuda.threadIdx.x == 0:
            y[cuda.blockIdx.x] = x[cuda.blockIdx.x]

    x = np.arange(199.0)
    assert not trace(shift)[99, 1024](x[:99], x[100:]).findings
    assert [(f.kind, f.count) for f in trace(shift)[100, 1024](x[:100], x[99:]).findings] == [
        ("race", 1)
    ]


@pytest.mark.parametrize(("partner", "offered"), [(1, True), (-1, False)])
def test_syncwarp_is_offered_only_if_every_racing_pair_shares_a_warp(partner, offered):
    def neighbours(x):
        tile, t = cuda.shared.array(65, float32), cuda.threadIdx.x
        tile[t] = x[t]
        x[t] = tile[t ^ 1 if partner > 0 else min(t + 1, 63)]

    (race,) = trace(neighbours)[1, 64](np.ones(64, np.float32)).findings
    assert ("syncwarp" in race.message) == offered


def test_a_sum_by_shuffles_in_a_block_of_48_is_spoilt_and_reported():
    def warp_sums(x, sums):
        total = x[cuda.threadIdx.x]
        for step in (16, 8, 4, 2, 1):
            total += cuda.shfl_down_sync(0xFFFFFFFF, total, step)
        if cuda.laneid == 0:
            sums[cuda.threadIdx.x // 32] = total

    sums = np.zeros(2, np.float32)
    (finding,) = trace(warp_sums)[1, 48](np.ones(48, np.float32), sums).findings
    assert (finding.kind, finding.thread) == ("uninitialized", (32, 0, 0))
    assert "shfl_down_sync" in finding.other.text and "not full" in finding.message
    assert sums[0] == 32 and np.isnan(sums[1])


@pytest.mark.parametrize(
    ("members", "offset", "expected"),
    [(0xFFFFFFFF, 16, ["barrier-divergence"]), (0xFFFF, 0, []), (0xFFFF, 8, ["uninitialized"])],
)
def test_a_shuffle_from_a_lane_that_goes_past_it(members, offset, expected):
    @cuda.jit
    def half_a_warp(x):
        lane = cuda.threadIdx.x
        if lane < 16:
            x[lane] += cuda.shfl_down_sync(members, x[lane], offset)

    found = trace(half_a_warp)[1, 32](np.ones(32, np.float32)).findings
    assert [each.kind for each in found] == expected
