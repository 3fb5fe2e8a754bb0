// Lesson 15. x (N, H, W, C), w (C, R, S), biases (C) or null -> y (N, P, Q, C).
//
// Depthwise convolution in float16 or bfloat16, channels last, with sums in float32.
//
// As in cuda_depthwise.cu, the aim is to move each byte once, with many loads in flight. But here the
// neighbours in memory are channels. So a thread owns two channels of OWN_ROWS x OWN_COLUMNS outputs,
// and the next lane owns the next channels. It walks down the input rows under its outputs, and writes
// each output row as soon as that is complete, so only a filter's height of sums is ever live.

#include "../common.cuh"
#include "../epilogue.cuh"
#include "../shape.cuh"
using given::OWN_ROWS, given::OWN_COLUMNS;  // a thread's strip of outputs
using given::THREADS, given::RESIDENT;      // a block's threads, and the blocks on one multiprocessor

constexpr int RUN = 2;  // a thread's channels; longer vectors take more registers, and are hardly faster
constexpr int STRIPS_DOWN = ceil_div(P, OWN_ROWS), STRIPS_ACROSS = ceil_div(Q, OWN_COLUMNS);
constexpr int ROWS = (OWN_ROWS - 1) * STRIDE_H + (R - 1) * DILATION_H + 1;
constexpr int COLUMNS = (OWN_COLUMNS - 1) * STRIDE_W + (S - 1) * DILATION_W + 1;
constexpr int ROW_STEP = OWN_ROWS == 1 ? DILATION_H : 1, COLUMN_STEP = OWN_COLUMNS == 1 ? DILATION_W : 1;

// The tap that lies `distance` past the start of a window, or -1 if none does.
__device__ constexpr int tap_at(int distance, int dilation, int taps) {
    return distance >= 0 && distance % dilation == 0 && distance / dilation < taps ? distance / dilation : -1;
}

KERNEL(THREADS, RESIDENT) convolve(const Half* __restrict__ x, const Half* __restrict__ w,
                                   const Half* __restrict__ biases, const Half* __restrict__ residual,
                                   Half* __restrict__ y) {
    const unsigned thread = blockIdx.x * THREADS + threadIdx.x, strip = thread / (C / RUN);
    const int c = thread % (C / RUN) * RUN, n = strip / (STRIPS_DOWN * STRIPS_ACROSS);
    const int p = strip / STRIPS_ACROSS % STRIPS_DOWN * OWN_ROWS, q = strip % STRIPS_ACROSS * OWN_COLUMNS;
    const int top = p * STRIDE_H - PAD_TOP, left = q * STRIDE_W - PAD_LEFT, first = ((n * P + p) * Q + q) * C + c;
    if (n >= N) return;
    x += ((1LL * n * H + top) * W + left) * C + c, y += first, residual += first;

    float taps[RUN * R * S], bias[RUN];  // the thread's filters lie one after another in w
    UNROLL for (int i = 0; i < RUN * R * S; i += RUN) load_run(taps + i, w + c * R * S + i);
    load_run(bias, biases + c, biases);
    float sums[OWN_ROWS][OWN_COLUMNS][RUN];

    UNROLL for (int row = 0; row < ROWS; row += ROW_STEP) {
        UNROLL for (int column = 0; column < COLUMNS; column += COLUMN_STEP) {
            float values[RUN];
            load_run(values, x + (row * W + column) * C, within(top + row, H) && within(left + column, W));
            UNROLL for (int i = 0; i < OWN_ROWS; i++)
                UNROLL for (int j = 0; j < OWN_COLUMNS; j++) {
                    const int r = tap_at(row - i * STRIDE_H, DILATION_H, R);
                    const int s = tap_at(column - j * STRIDE_W, DILATION_W, S);
                    if (r < 0 || s < 0) continue;
                    UNROLL for (int k = 0; k < RUN; k++)
                        sums[i][j][k] = taps[(k * R + r) * S + s] * values[k] + (r + s ? sums[i][j][k] : bias[k]);
                }
        }
        const int i = tap_at(row - (R - 1) * DILATION_H, STRIDE_H, OWN_ROWS);  // the output row that ends here
        if (i < 0) continue;
        UNROLL for (int j = 0; j < OWN_COLUMNS; j++) {
            const bool exists = (P % OWN_ROWS == 0 || p + i < P) && (Q % OWN_COLUMNS == 0 || q + j < Q);
            finish<RUN>(sums[i][j], residual + (i * Q + j) * C, exists);
            alignas(16) Half results[RUN];
            UNROLL for (int k = 0; k < RUN; k++) results[k] = Half(sums[i][j][k]);
            if (exists) copy_vector<RUN>(y + (i * Q + j) * C, results);
        }
    }
}
