// x (N, H, W, C), dy (N, P, Q, C) -> dw (C, R, S).
//
// The gradient of depthwise filters in float16 or bfloat16, channels last, with sums in float32.
//
// A thread walks over a strip as in cuda_depthwise_fp16.cu, with two roles exchanged: dy is read and the
// taps are summed. It keeps those sums from strip to strip. A block has LANES threads side by side along
// the channels, for each of SLOTS strips at a time, and at its end it adds up the slots.

#include "../common.cuh"
#include "../shape.cuh"
#include "../depthwise/strip.cuh"
using T = Half;
#include "shares.cuh"
using given::LANES, given::SLOTS;
using given::RESIDENT;  // the blocks on one multiprocessor

using Down = Axis<OWN_ROWS, R, STRIDE_H, DILATION_H, PAD_TOP>;
using Across = Axis<OWN_COLUMNS, S, STRIDE_W, DILATION_W, PAD_LEFT>;
constexpr int RUN = 2, TAPS = R * S;  // a thread has RUN channels

INLINE void add_strip(const Half* __restrict__ x, const Half* __restrict__ dy, unsigned strip,
                      float (&sums)[TAPS][RUN]) {
    const int n = strip / (STRIPS_DOWN * STRIPS_ACROSS);
    const int p = strip / STRIPS_ACROSS % STRIPS_DOWN * OWN_ROWS, q = strip % STRIPS_ACROSS * OWN_COLUMNS;
    const int top = p * STRIDE_H - PAD_TOP, left = q * STRIDE_W - PAD_LEFT;
    x += ((1LL * n * H + top) * W + left) * C, dy += ((n * P + p) * Q + q) * C;

    float slopes[OWN_ROWS][OWN_COLUMNS][RUN];
    UNROLL for (int row = 0; row <= Down::last_input(OWN_ROWS - 1); row += Down::STEP) {
        UNROLL for (int i = 0; i < OWN_ROWS; i++)  // a row of dy is loaded only when it is first needed
            UNROLL for (int j = 0; j < OWN_COLUMNS; j++)
                if (row == i * STRIDE_H) load_run(slopes[i][j], dy + (i * Q + j) * C, exists(p, q, i, j));
        UNROLL for (int column = 0; column <= Across::last_input(OWN_COLUMNS - 1); column += Across::STEP) {
            float values[RUN];
            load_run(values, x + (row * W + column) * C, within(top + row, H) && within(left + column, W));
            UNROLL for (int i = 0; i < OWN_ROWS; i++)
                UNROLL for (int j = 0; j < OWN_COLUMNS; j++) {
                    const int r = Down::tap(row, i), s = Across::tap(column, j);
                    if (r < 0 || s < 0 || !exists(p, q, i, j)) continue;
                    UNROLL for (int k = 0; k < RUN; k++) sums[r * S + s][k] += slopes[i][j][k] * values[k];
                }
        }
    }
}

KERNEL(LANES * SLOTS, RESIDENT) reduce(const Half* __restrict__ x, const Half* __restrict__ dy, void* out) {
    const int slot = threadIdx.x / LANES, own = threadIdx.x % LANES * RUN, first_channel = blockIdx.x * LANES * RUN;
    float sums[TAPS][RUN] = {};
    if (const int c = first_channel + own; c < C) {
#pragma unroll 1
        for (unsigned strip = blockIdx.y * SLOTS + slot; strip < N * STRIPS_DOWN * STRIPS_ACROSS; strip += SPLITS * SLOTS)
            add_strip(x + c, dy + c, strip, sums);
    }

    constexpr int BATCH = 9;  // taps at a time: all of a large filter's would not fit
    __shared__ float of_slots[SLOTS][LANES * RUN][BATCH];
    UNROLL for (int first_tap = 0; first_tap < TAPS; first_tap += BATCH) {
        if (first_tap > 0) __syncthreads();
        UNROLL for (int i = 0; i < BATCH && first_tap + i < TAPS; i++)
            UNROLL for (int k = 0; k < RUN; k++) of_slots[slot][own + k][i] = sums[first_tap + i][k];
        __syncthreads();
        for (unsigned cell = threadIdx.x; cell < LANES * RUN * BATCH; cell += LANES * SLOTS) {
            const int channel = cell / BATCH, i = cell % BATCH;
            if (first_channel + channel >= C || first_tap + i >= TAPS) continue;
            float total = 0;
            UNROLL for (int other = 0; other < SLOTS; other++) total += of_slots[other][channel][i];
            write_share(out, (first_channel + channel) * TAPS + first_tap + i, total);
        }
    }
}
