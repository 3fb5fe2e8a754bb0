// x (N, C, H, W), dy (N, K, P, Q) -> dw (K, 1, R, S).
//
// The gradient of depthwise filters, in float32, NCHW. As a matrix product it would have one row, so
// it is done as a reduction. A block takes one filter and one share of its outputs. A thread walks over
// strips of them as in cuda_depthwise.cu, and keeps a sum for every tap in registers. The sums are added
// across the warp, then the block, then the shares, always in the same order.

#include "../common.cuh"
#include "../shape.cuh"
#include "../depthwise/strip.cuh"
using T = float;
#include "shares.cuh"
using given::THREADS;
using given::OWN_R, given::OWN_S;  // a block's tile of taps; only a large filter has several
using given::RESIDENT;             // the blocks on one multiprocessor

using Down = Axis<OWN_ROWS, OWN_R, STRIDE_H, DILATION_H, PAD_TOP>;
using Across = Axis<OWN_COLUMNS, OWN_S, STRIDE_W, DILATION_W, PAD_LEFT>;
constexpr int TILES_DOWN = ceil_div(R, OWN_R), TILES_ACROSS = ceil_div(S, OWN_S), TAPS = OWN_R * OWN_S;

// Loads start on a multiple of RUN, SKIPPED columns early, so each is wholly inside the row or wholly outside it.
constexpr int RUN = run_length(W | Across::NEXT | (TILES_ACROSS > 1 ? OWN_S * DILATION_W : 0));
constexpr int SKIPPED = (RUN - PAD_LEFT % RUN) % RUN, DY_RUN = run_length(Q | OWN_COLUMNS);
constexpr int LOADS = ceil_div(SKIPPED + Across::last_input(OWN_COLUMNS - 1) + 1, RUN);

KERNEL(THREADS, RESIDENT) reduce(const float* __restrict__ x, const float* __restrict__ dy, void* out) {
    const int k = blockIdx.x / (TILES_DOWN * TILES_ACROSS);
    const int first_r = blockIdx.x / TILES_ACROSS % TILES_DOWN * OWN_R, first_s = blockIdx.x % TILES_ACROSS * OWN_S;
    float sums[TAPS] = {};
#pragma unroll 1
    for (unsigned strip = blockIdx.y * THREADS + threadIdx.x; strip < N * STRIPS_DOWN * STRIPS_ACROSS; strip += SPLITS * THREADS) {
        const int n = strip / (STRIPS_DOWN * STRIPS_ACROSS);
        const int p = strip / STRIPS_ACROSS % STRIPS_DOWN * OWN_ROWS, q = strip % STRIPS_ACROSS * OWN_COLUMNS;
        const int top = p * STRIDE_H - PAD_TOP + first_r * DILATION_H;
        const int left = q * STRIDE_W - PAD_LEFT + first_s * DILATION_W - SKIPPED;
        const float* corner = x + ((n * C + k / (K / C)) * H + top) * W + left;
        const float* own_dy = dy + ((n * K + k) * P + p) * Q + q;

        alignas(16) float slopes[OWN_ROWS][OWN_COLUMNS] = {};
        UNROLL for (int row = 0; row <= Down::last_input(OWN_ROWS - 1); row += Down::STEP) {
            alignas(16) float values[LOADS * RUN] = {};
            UNROLL for (int i = 0; i < LOADS * RUN; i += RUN)
                if (within(top + row, H) && within(left + i, W)) copy_vector<RUN>(values + i, corner + row * W + i);
            UNROLL for (int i = 0; i < OWN_ROWS; i++) {
                const int r = Down::tap(row, i);
                if (r < 0) continue;
                UNROLL for (int j = 0; j < OWN_COLUMNS; j += DY_RUN)  // a row of dy is loaded when it is first needed
                    if (r == 0 && exists(p, q, i, j)) copy_vector<DY_RUN>(&slopes[i][j], own_dy + i * Q + j);
                UNROLL for (int s = 0; s < OWN_S; s++)
                    UNROLL for (int j = 0; j < OWN_COLUMNS; j++)
                        if (exists(p, q, i, j)) sums[r * OWN_S + s] += slopes[i][j] * values[SKIPPED + Across::input(j, s)];
            }
        }
    }

    __shared__ float of_warps[THREADS / 32][TAPS];
    UNROLL for (int i = 0; i < TAPS; i++) {
        UNROLL for (int apart = 16; apart > 0; apart /= 2) sums[i] += __shfl_xor_sync(~0u, sums[i], apart);
        if (threadIdx.x % 32 == 0) of_warps[threadIdx.x / 32][i] = sums[i];
    }
    __syncthreads();
    const int r = first_r + threadIdx.x / OWN_S, s = first_s + threadIdx.x % OWN_S;
    if (threadIdx.x < TAPS && r < R && s < S) {
        float total = 0;
        UNROLL for (int warp = 0; warp < THREADS / 32; warp++) total += of_warps[warp][threadIdx.x];
        write_share(out, (k * R + r) * S + s, total);
    }
}
