// Lesson 15. x (N, C, H, W), w (K, 1, R, S), biases (K) or null -> y (N, K, P, Q).
//
// Depthwise convolution in float32, NCHW, for any filter size, stride and dilation.
//
// There is so little arithmetic that the aim is to move each byte once, with many loads in flight.
// A thread owns OWN_ROWS x OWN_COLUMNS outputs of one plane. It reads each input row under them
// once, with vector loads, into registers, and adds it to every output row that it touches. Its
// neighbours' halos meet in the L1 cache, so there is no shared memory and no barrier.
//
// Small planes are the exception: their rows are too short for whole sectors. A block then moves
// PLANES whole planes, one run of memory, in and out through shared memory.
//
// TRANSPOSED makes it the input's gradient: x is then dy, and y is dx.

#include "../common.cuh"
#include "../epilogue.cuh"
#include "../shape.cuh"
#include "strip.cuh"
using given::THREADS, given::PLANES;  // a block's threads, and the planes that it stages
using given::TRANSPOSED;

// A filter row too wide for the registers is taken a tap at a time.
constexpr int TAPS = (S - 1) * DILATION_W < 64 ? S : 1;

using Down = Axis<OWN_ROWS, R, STRIDE_H, DILATION_H, PAD_TOP, TRANSPOSED>;
using Across = Axis<OWN_COLUMNS, TAPS, STRIDE_W, DILATION_W, PAD_LEFT, TRANSPOSED>;
constexpr int STRIPS = STRIPS_DOWN * STRIPS_ACROSS, ROWS = Down::last_input(OWN_ROWS - 1) + 1;

// Loads start on a multiple of RUN, SKIPPED columns early, so each is wholly inside the row or
// wholly outside it.
constexpr int RUN = TAPS < S ? 1 : run_length(W | Across::NEXT);
constexpr int SKIPPED = (Across::FIRST % RUN + RUN) % RUN;
constexpr int LOADS = ceil_div(SKIPPED + Across::last_input(OWN_COLUMNS - 1) + 1, RUN);

// A small filter's loop over rows is unrolled, and its taps then stay in registers.
constexpr int UNROLLED_ROWS = R * S <= 128 && ROWS <= 64 && TAPS == S ? ROWS : 1;

// One strip of outputs. x, w, the residual and y are one plane each.
INLINE void convolve_strip(const float* __restrict__ x, const float* __restrict__ w, float bias,
                           const float* __restrict__ residual, float* __restrict__ y, unsigned strip) {
    const int down = strip / STRIPS_ACROSS, across = strip % STRIPS_ACROSS, p = down * OWN_ROWS, q = across * OWN_COLUMNS;
    const int top = Down::FIRST + down * Down::NEXT, left = Across::FIRST + across * Across::NEXT - SKIPPED;
    x += top * W + left;

    alignas(16) float sums[OWN_ROWS][OWN_COLUMNS] = {};
#pragma unroll UNROLLED_ROWS
    for (int row = 0; row < ROWS; row += Down::STEP) {
        for (int first_tap = 0; first_tap < S; first_tap += TAPS) {
            alignas(16) float values[LOADS * RUN] = {};
            UNROLL for (int i = 0; i < LOADS * RUN; i += RUN) {
                const int column = first_tap * DILATION_W + i;
                if (within(top + row, H) && within(left + column, W))
                    copy_vector<RUN>(values + i, x + row * W + column);
            }
            UNROLL for (int i = 0; i < OWN_ROWS; i++) {
                const int r = Down::tap(row, i);
                if (r < 0) continue;
                UNROLL for (int s = 0; s < TAPS; s++) {
                    const float weight = w[r * S + first_tap + s];
                    UNROLL for (int j = 0; j < OWN_COLUMNS; j++)
                        if (const int column = Across::input(j, s); column >= 0)
                            sums[i][j] += weight * values[SKIPPED + column];
                }
            }
        }
    }

    UNROLL for (int i = 0; i < OWN_ROWS; i++)
        UNROLL for (int j = 0; j < OWN_COLUMNS; j++) sums[i][j] += bias;

    constexpr int OUT_RUN = run_length(Q | OWN_COLUMNS);
    y += p * Q + q, residual += p * Q + q;
    if constexpr (PLANES == 1) {  // staged planes are finished as they leave shared memory
        UNROLL for (int i = 0; i < OWN_ROWS; i++)
            UNROLL for (int j = 0; j < OWN_COLUMNS; j += OUT_RUN)
                finish<OUT_RUN>(&sums[i][j], residual + i * Q + j, exists(p, q, i, j));
    }
    UNROLL for (int i = 0; i < OWN_ROWS; i++)
        UNROLL for (int j = 0; j < OWN_COLUMNS; j += OUT_RUN)
            if (exists(p, q, i, j)) copy_vector<OUT_RUN>(y + i * Q + j, &sums[i][j]);
}

KERNEL(THREADS, 1) convolve(const float* __restrict__ x, const float* __restrict__ w,
                            const float* __restrict__ biases, const float* __restrict__ residual,
                            float* __restrict__ y) {
    if constexpr (PLANES == 1) {
        const unsigned strip = blockIdx.x * THREADS + threadIdx.x, plane = strip / STRIPS;
        if (plane >= N * K) return;
        const float bias = biases ? biases[plane % K] : 0;
        convolve_strip(x + plane / (K / C) * H * W, w + plane % K * R * S, bias, residual + plane * P * Q,
                       y + plane * P * Q, strip % STRIPS);
    } else {
        // Sized so that the declarations stay legal for large planes, which never come here.
        constexpr int INPUTS = PLANES > 1 ? PLANES * H * W : 4, OUTPUTS = PLANES > 1 ? PLANES * P * Q : 4;
        __shared__ alignas(16) float inputs[INPUTS], outputs[OUTPUTS];
        const int own = 4 * threadIdx.x, plane = threadIdx.x / STRIPS, k = (blockIdx.x * PLANES + plane) % K;
        UNROLL for (int i = 0; i < INPUTS; i += 4 * THREADS)
            if (i + own < INPUTS) start_copy<16>(inputs + i + own, x + blockIdx.x * INPUTS + i + own);
        commit_group();
        float taps[R * S];  // fetched while the planes are on their way
        UNROLL for (int i = 0; i < R * S; i++) taps[i] = w[k * R * S + i];
        const float bias = biases ? biases[k] : 0;
        wait_group<0>();
        __syncthreads();
        convolve_strip(inputs + plane * H * W, taps, bias, nullptr, outputs + plane * P * Q, threadIdx.x % STRIPS);
        __syncthreads();
        UNROLL for (int i = 0; i < OUTPUTS; i += 4 * THREADS) {
            if (i + own >= OUTPUTS) continue;
            alignas(16) float run[4];
            copy_vector<4>(run, outputs + i + own);
            finish<4>(run, residual + blockIdx.x * OUTPUTS + i + own);
            copy_vector<4>(y + blockIdx.x * OUTPUTS + i + own, run);
        }
    }
}
