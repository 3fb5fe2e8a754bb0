// Lesson 20. x (N, H, W, C), w (K, R, S, C), biases (K) or null -> y (N, P, Q, K).
//
// A network's first layer, its stem, on tensor cores. It is float16, bfloat16 or TF32, summed in float32.
//
// A pixel of three channels is too short for a vector's load. But in a row of x, the S * C values under a
// row of a filter are neighbours. So a warp copies a tile of x with its halo into shared memory, value by
// value, and gathers mma's operands straight from there. The filters lie beside it in the same way.
//
// The result is much larger than x, and its stores should never pause. So the warps share only the
// filters, and do not wait for each other: while some copy, others multiply or store.

#include "../common.cuh"
#include "../epilogue.cuh"
#include "../shape.cuh"
#include "mma.cuh"
#include "stem.cuh"
using given::FILTERS;   // a block's filters, of which a warp takes 32 at a time
using given::RESIDENT;  // the blocks that should fit on a multiprocessor

// A row of a window is cut into runs of 16 bytes, and one mma takes two runs.
constexpr int RUN = 4 * PER_WORD, ROW_RUNS = ceil_div(S * PIXEL, RUN), RUNS = R * ROW_RUNS;
constexpr int FILTER_PITCH = 4 * (RUNS | 1);  // words: an odd number of runs, against bank conflicts
constexpr int ROWS = (TILE_ROWS - 1) * STRIDE_H + (R - 1) * DILATION_H + 1;
constexpr int STORE = K % RUN == 0 ? RUN : run_length(K);

// The runs are taken from the top of the window down. A run of the tile then soon comes up again, for
// another row of outputs, and the compiler loads it only once.
INLINE int word_of(int run, int row_pitch) { return run % R * row_pitch + run / R * 4; }

// Which of 32 filters is a lane's i-th. mma deals its columns out two to a lane. The filters are shuffled to
// undo that, so that each lane ends with whole runs of y, and four lanes store 64 bytes side by side.
INLINE int filter_of(unsigned lane, unsigned i) { return i / RUN * 4 * RUN + lane % 4 * RUN + i % RUN; }

KERNEL(32 * WARPS, RESIDENT) convolve(const T* __restrict__ x, const T* __restrict__ w, const T* __restrict__ biases,
                                      const T* __restrict__ residual, T* __restrict__ y) {
    extern __shared__ Vector<unsigned, 4> shared[];
    const unsigned warp = threadIdx.x / 32, lane = threadIdx.x % 32, g = lane / 4, t = lane % 4;
    unsigned* const filters = shared->at;
    float* const bias = reinterpret_cast<float*>(filters + FILTERS * FILTER_PITCH);
    unsigned* const tile = filters + FILTERS * (FILTER_PITCH + 1) + warp * ROWS * TILE_PITCH;

    // Prefetching: a warp's next tile waits in its registers while it works on this one.
    Rows<ROWS, TILE_PITCH, H, W> next;
    auto fetch = [&](unsigned at) {
        const auto [n, p, q] = corner_of(at);
        next.load(x + n * H * W * C, p * STRIDE_H - PAD_TOP, q * STRIDE_W - PAD_LEFT, at < TILES);
    };
    const unsigned first_tile = blockIdx.x * WARPS + warp, all_warps = gridDim.x * WARPS;
    fetch(first_tile);

    const int first_k = blockIdx.y * FILTERS;
    const T own_bias = biases && first_k + threadIdx.x < K ? biases[first_k + threadIdx.x] : T{};
#pragma unroll 8
    for (int first = 0; first < FILTERS; first += WARPS) {
        const unsigned slot = first + warp, column = slot % 32;
        const int k = first_k + slot - column + filter_of(column / 2, column / 8 * 2 + column % 2);
        Rows<R, 4 * ROW_RUNS, R, S> filter;
        filter.load(w + k * R * S * C, 0, 0, k < K);
        filter.store(filters + slot * FILTER_PITCH);
    }
    if (threadIdx.x < FILTERS) bias[threadIdx.x] = float(own_bias);
    __syncthreads();

    // A row's last run reaches past the window. A weight of zero there is not enough, as 0 * infinity is NaN.
    const int left_over = S * PIXEL - (ROW_RUNS - 1) * RUN - int(t) * PER_WORD;
    const unsigned mask = left_over >= PER_WORD ? ~0u : left_over > 0 ? 0xffff : 0;
    auto gather = [&](int row, unsigned column, int run) {
        const unsigned* window = tile + row * STRIDE_H * TILE_PITCH + column * (STRIDE_W * PIXEL / PER_WORD);
        return window[word_of(run, DILATION_H * TILE_PITCH) + t] & (run / R == ROW_RUNS - 1 ? mask : ~0u);
    };

    for (unsigned at = first_tile; at < TILES; at += all_warps) {
        const auto [n, p, q] = corner_of(at);
        next.store(tile);
        fetch(at + all_warps);
        __syncwarp();
#pragma unroll 1
        for (int pass = 0; pass < FILTERS && first_k + pass < K; pass += 32) {
            float sums[TILE_ROWS][4][4];
            UNROLL for (int row = 0; row < TILE_ROWS; row++)
                UNROLL for (int i = 0; i < 16; i++) sums[row][i / 4][i % 4] = bias[pass + filter_of(t, i / 4 * 2 + i % 2)];
            UNROLL for (int run = 0; run < RUNS; run += 2) {
                const bool is_pair = run + 1 < RUNS;  // a last run on its own is paired with zeros
                const int first = word_of(run, 4 * ROW_RUNS);
                const int apart = is_pair ? word_of(run + 1, 4 * ROW_RUNS) - first : 0;
                unsigned b[8];
                UNROLL for (int j = 0; j < 4; j += 2) {
                    const unsigned slot = pass + 8 * (j + lane / 16) + lane % 8;
                    ldmatrix(b + 2 * j, filters + slot * FILTER_PITCH + lane / 8 % 2 * apart + first);
                    if (!is_pair) b[2 * j + 1] = b[2 * j + 3] = 0;
                }
                UNROLL for (int row = 0; row < TILE_ROWS; row++) {
                    unsigned a[4] = {};
                    UNROLL for (int i = 0; i < (is_pair ? 4 : 2); i++) a[i] = gather(row, g + i % 2 * 8, run + i / 2);
                    UNROLL for (int j = 0; j < 4; j++) multiply(sums[row][j], a, b + 2 * j);
                }
            }

            UNROLL for (int i = 0; i < 2 * TILE_ROWS; i++)
                UNROLL for (int first = 0; first < 8; first += STORE) {
                    const int row = p + i / 2, column = q + g + i % 2 * 8, k = first_k + pass + filter_of(t, first);
                    const int index = ((n * P + row) * Q + column) * K + k;
                    const bool inside = is_output(row, column) && (K % 32 == 0 || k < K);
                    float values[STORE];
                    alignas(16) T results[STORE];
                    UNROLL for (int j = 0; j < STORE; j++) values[j] = sums[i / 2][(first + j) / 2][i % 2 * 2 + (first + j) % 2];
                    finish<STORE>(values, residual + index, inside);
                    UNROLL for (int j = 0; j < STORE; j++) results[j] = T(values[j]);
                    if (inside) copy_vector<STORE>(y + index, results);
                }
        }
        __syncwarp();
    }
}
