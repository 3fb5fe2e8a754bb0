// Lesson 15. x (N, H, W, C), w (C, R, S), biases (C) or null -> y (N, P, Q, C).
//
// Depthwise convolution in float16 or bfloat16, channels last, with sums in float32.
//
// As in cuda_depthwise.cu, the aim is to move each byte once, with many loads in flight. But here the
// neighbours in memory are channels. So a thread owns two channels of OWN_ROWS x OWN_COLUMNS outputs,
// and the next lane owns the next channels. It walks down the input rows under its outputs, and writes
// each output row as soon as that is complete, so only a filter's height of sums is ever live.
//
// TRANSPOSED makes it the input's gradient: x is then dy, and y is dx.

#include "../common.cuh"
#include "../epilogue.cuh"
#include "../shape.cuh"
#include "strip.cuh"
using given::THREADS, given::RESIDENT;  // a block's threads, and the blocks on one multiprocessor
using given::TRANSPOSED;

constexpr int RUN = 2;  // a thread's channels; longer vectors take more registers, and are hardly faster
using Down = Axis<OWN_ROWS, R, STRIDE_H, DILATION_H, PAD_TOP, TRANSPOSED>;
using Across = Axis<OWN_COLUMNS, S, STRIDE_W, DILATION_W, PAD_LEFT, TRANSPOSED>;

KERNEL(THREADS, RESIDENT) convolve(const Half* __restrict__ x, const Half* __restrict__ w,
                                   const Half* __restrict__ biases, const Half* __restrict__ residual,
                                   Half* __restrict__ y) {
    const unsigned thread = blockIdx.x * THREADS + threadIdx.x, strip = thread / (C / RUN);
    const int c = thread % (C / RUN) * RUN, n = strip / (STRIPS_DOWN * STRIPS_ACROSS);
    const int down = strip / STRIPS_ACROSS % STRIPS_DOWN, across = strip % STRIPS_ACROSS;
    const int p = down * OWN_ROWS, q = across * OWN_COLUMNS, first = ((n * P + p) * Q + q) * C + c;
    const int top = Down::FIRST + down * Down::NEXT, left = Across::FIRST + across * Across::NEXT;
    if (n >= N) return;
    x += ((1LL * n * H + top) * W + left) * C + c, y += first, residual += first;

    float taps[RUN * R * S], bias[RUN];  // the thread's filters lie one after another in w
    UNROLL for (int i = 0; i < RUN * R * S; i += RUN) load_run(taps + i, w + c * R * S + i);
    load_run(bias, biases + c, biases);
    float sums[OWN_ROWS][OWN_COLUMNS][RUN];
    UNROLL for (int i = 0; i < OWN_ROWS; i++)
        UNROLL for (int j = 0; j < OWN_COLUMNS; j++)
            UNROLL for (int k = 0; k < RUN; k++) sums[i][j][k] = bias[k];

    UNROLL for (int row = 0; row <= Down::last_input(OWN_ROWS - 1); row += Down::STEP) {
        UNROLL for (int column = 0; column <= Across::last_input(OWN_COLUMNS - 1); column += Across::STEP) {
            float values[RUN];
            load_run(values, x + (row * W + column) * C, within(top + row, H) && within(left + column, W));
            UNROLL for (int i = 0; i < OWN_ROWS; i++)
                UNROLL for (int j = 0; j < OWN_COLUMNS; j++) {
                    const int r = Down::tap(row, i), s = Across::tap(column, j);
                    if (r < 0 || s < 0) continue;
                    UNROLL for (int k = 0; k < RUN; k++) sums[i][j][k] += taps[(k * R + r) * S + s] * values[k];
                }
        }
        UNROLL for (int i = 0; i < OWN_ROWS; i++) {
            if (row != Down::last_input(i)) continue;
            UNROLL for (int j = 0; j < OWN_COLUMNS; j++) {
                finish<RUN>(sums[i][j], residual + (i * Q + j) * C, exists(p, q, i, j));
                alignas(16) Half results[RUN];
                UNROLL for (int k = 0; k < RUN; k++) results[k] = Half(sums[i][j][k]);
                if (exists(p, q, i, j)) copy_vector<RUN>(y + (i * Q + j) * C, results);
            }
        }
    }
}
