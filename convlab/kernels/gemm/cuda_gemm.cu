// Lesson 15. x (N, C, H, W), w (K, C/GROUPS, R, S), bias (K) or null -> y (N, K, P, Q).
//
// Implicit GEMM in float32, NCHW: y[filter, pixel] = sum over depth of w[filter, depth] * patch[depth, pixel],
// where a pixel is an (n, p, q), a depth is a (c, r, s), and the patch matrix is never stored.
//
// A block owns TILE_FILTERS x TILE_PIXELS outputs, and each of its threads OWN_FILTERS x OWN_PIXELS
// of them, in registers. The block walks down the depth STEP entries at a time. While it multiplies
// one step's tiles, the next ones are on their way into the other STAGES of shared memory.
// Where there are too few tiles to fill the card, SPLITS blocks share each tile's depth (split-K).

#include "../common.cuh"
#include "../epilogue.cuh"
#include "../shape.cuh"
#include "../split_k.cuh"
#include "tile_product.cuh"
using given::TILE_FILTERS, given::TILE_PIXELS;  // a block's outputs
using given::OWN_FILTERS, given::OWN_PIXELS;    // a thread's outputs
using given::STEP, given::STAGES;               // the depth of one buffer, and the number of buffers
using given::RESIDENT;                          // blocks on one multiprocessor; it caps the registers
using given::TRANSPOSED;                        // for the input's gradient: w is (C, K/GROUPS, R, S), and flipped

constexpr int GROUP_C = C / GROUPS, GROUP_K = K / GROUPS;
constexpr int DEPTH = GROUP_C * R * S, PIXELS = N * P * Q;
constexpr int STEPS = ceil_div(DEPTH, STEP), STEPS_PER_SPLIT = ceil_div(STEPS, SPLITS);
constexpr int FILTER_TILES = ceil_div(GROUP_K, TILE_FILTERS), PIXEL_TILES = ceil_div(PIXELS, TILE_PIXELS);
constexpr int ACROSS = TILE_PIXELS / OWN_PIXELS, DOWN = TILE_FILTERS / OWN_FILTERS;
constexpr int THREADS = ACROSS * DOWN;
constexpr int FETCHED = TILE_PIXELS / THREADS;  // the pixels whose patches one thread fetches

// A thread's pixels come in runs of RUN, side by side with its neighbours', so its stores coalesce
// and never cross into the next image. In shared memory they always come in runs of 4.
constexpr int RUN = run_length(P * Q);
INLINE int shared_column(unsigned pixel) {
    const int own = pixel / (RUN * ACROSS) * RUN + pixel % RUN, owner = pixel / RUN % ACROSS;
    return RUN == 4 ? pixel : (own / 4 * ACROSS + owner) * 4 + own % 4;
}

// Turns w[filter][depth] into tiles[filter tile][depth][TILE_FILTERS], filled up with zeros, so that
// a step's filters are one run of memory that vector loads fetch with no guard.
KERNEL(256, 1) arrange_filters(const float* __restrict__ w, float* __restrict__ tiles) {
    constexpr int ROWS = STEPS * STEP, CHUNKS = ceil_div(ROWS, 32);
    __shared__ float turned[TILE_FILTERS][33];  // 33: a column then lies in 32 different banks
    const int tile = blockIdx.x / CHUNKS, first_depth = blockIdx.x % CHUNKS * 32;
    const int group = tile / FILTER_TILES, first_filter = tile % FILTER_TILES * TILE_FILTERS;
    UNROLL for (int i = 0; i < TILE_FILTERS * 32; i += 256) {
        const int row = (i + threadIdx.x) / 32, column = threadIdx.x % 32;
        const int k = first_filter + row, depth = first_depth + column;
        const int at = TRANSPOSED ? ((group * GROUP_C + depth / (R * S)) * GROUP_K + k + 1) * R * S - 1 - depth % (R * S)
                                  : (group * GROUP_K + k) * DEPTH + depth;
        turned[row][column] = k < GROUP_K && depth < DEPTH ? w[at] : 0;
    }
    __syncthreads();
    UNROLL for (int i = 0; i < TILE_FILTERS * 32; i += 256) {
        const int row = (i + threadIdx.x) % TILE_FILTERS, column = (i + threadIdx.x) / TILE_FILTERS;
        if (first_depth + column < ROWS)
            tiles[(tile * ROWS + first_depth + column) * TILE_FILTERS + row] = turned[row][column];
    }
}

struct Tap { int c, r, s; };

// Entry i of a step. The launcher makes a step whole filters, or whole rows of one, where it can:
// r and s are then constants in the unrolled loop, and cost no instruction.
INLINE Tap tap_at(unsigned step, int i) {
    if (STEP % (R * S) == 0) return {int(step * (STEP / (R * S)) + i / (R * S)), i / S % R, i % S};
    const unsigned depth = step * STEP + i;
    const unsigned row = STEP % S == 0 ? step * (STEP / S) + i / S : depth / S;
    return {int(row / R), int(row % R), int(STEP % S == 0 ? i % S : depth % S)};
}

KERNEL(THREADS, RESIDENT) convolve(const float* __restrict__ x, const float* __restrict__ tiles,
                                   const float* __restrict__ bias, const float* __restrict__ residual,
                                   float* __restrict__ y) {
    __shared__ alignas(16) float x_tile[STAGES][STEP][TILE_PIXELS];
    __shared__ alignas(16) float w_tile[STAGES][STEP][TILE_FILTERS];

    // Blocks that read the same pixels are neighbours, so that they meet in the L2 cache.
    const int filter_tile = blockIdx.x % FILTER_TILES;
    const int first_pixel = blockIdx.x / FILTER_TILES % PIXEL_TILES * TILE_PIXELS;
    const int group = GROUPS == 1 ? 0 : blockIdx.x / (FILTER_TILES * PIXEL_TILES);
    const int first_step = SPLITS == 1 ? 0 : blockIdx.y * STEPS_PER_SPLIT;
    const int end_step = min(first_step + STEPS_PER_SPLIT, STEPS);
    tiles += ((group * FILTER_TILES + filter_tile) * STEPS + first_step) * STEP * TILE_FILTERS + 4 * int(threadIdx.x);

    // The top left corner of each patch that this thread fetches. Neighbouring lanes take
    // neighbouring pixels, so their loads coalesce. Past the end, the last pixel stands in.
    int top[FETCHED], left[FETCHED];
    const float* corner[FETCHED];
    UNROLL for (int j = 0; j < FETCHED; j++) {
        const unsigned pixel = min(first_pixel + j * THREADS + threadIdx.x, PIXELS - 1);
        top[j] = int(pixel / Q % P) * STRIDE_H - PAD_TOP;
        left[j] = int(pixel % Q) * STRIDE_W - PAD_LEFT;
        corner[j] = x + ((int(pixel / (P * Q)) * C + group * GROUP_C) * H + top[j]) * W + left[j];
    }

    auto fetch = [&](int step, int stage) {
        constexpr bool PADDED_H = PAD_TOP > 0 || (P - 1) * STRIDE_H + (R - 1) * DILATION_H >= H;
        constexpr bool PADDED_W = PAD_LEFT > 0 || (Q - 1) * STRIDE_W + (S - 1) * DILATION_W >= W;
        UNROLL for (int j = 0; j < FETCHED; j++) {
            UNROLL for (int i = 0; i < STEP; i++) {
                const auto [c, r, s] = tap_at(step, i);
                const bool inside = (DEPTH % STEP == 0 || c < GROUP_C)
                                 && (!PADDED_H || within(top[j] + r * DILATION_H, H))
                                 && (!PADDED_W || within(left[j] + s * DILATION_W, W));
                const float* from = corner[j] + (1LL * c * H + r * DILATION_H) * W + s * DILATION_W;
                start_copy<4>(&x_tile[stage][i][shared_column(j * THREADS + threadIdx.x)], from, inside);
            }
        }
        constexpr int COUNT = STEP * TILE_FILTERS;
        UNROLL for (int i = 0; i < COUNT; i += 4 * THREADS)
            if (i + 4 * THREADS <= COUNT || i + 4 * threadIdx.x < COUNT)
                start_copy<16>(&w_tile[stage][0][0] + 4 * threadIdx.x + i, tiles + i);
        tiles += COUNT;
    };

    const Owner<DOWN, ACROSS> owner(threadIdx.x);
    alignas(16) float sums[OWN_FILTERS][OWN_PIXELS] = {};
    wait_for_last_kernel();
    pipeline<STAGES>(first_step, end_step, fetch, [&](int stage) {
        UNROLL for (int i = 0; i < STEP; i++) owner.multiply(sums, w_tile[stage][i], x_tile[stage][i]);
    });

    const int first_filter = filter_tile * TILE_FILTERS + owner.row(0);
    auto below = [](int k) { return k / 4 * DOWN * 4 + k % 4; };  // a thread's filters come in runs of 4 too
    if (SPLITS == 1 && bias) {
        UNROLL for (int k = 0; k < OWN_FILTERS; k++) {
            const float value = bias[group * GROUP_K + min(first_filter + below(k), GROUP_K - 1)];
            UNROLL for (int j = 0; j < OWN_PIXELS; j++) sums[k][j] += value;
        }
    }
    auto place = [&](unsigned pixel) {  // of the thread's first filter at this pixel, in y
        return (pixel / (P * Q) * K + group * GROUP_K + first_filter) * (P * Q) + pixel % (P * Q);
    };
    auto exists = [&](unsigned pixel, int k) {
        return pixel < PIXELS && (GROUP_K % TILE_FILTERS == 0 || first_filter + below(k) < GROUP_K);
    };
    if constexpr (SPLITS == 1) {
        UNROLL for (int j = 0; j < OWN_PIXELS; j += RUN) {
            const unsigned pixel = first_pixel + j * ACROSS + owner.across * RUN;
            UNROLL for (int k = 0; k < OWN_FILTERS; k++)
                finish<RUN>(&sums[k][j], residual + place(pixel) + 1LL * below(k) * P * Q, exists(pixel, k));
        }
    }
    y += blockIdx.y * (N * K * P * Q);
    UNROLL for (int j = 0; j < OWN_PIXELS; j += RUN) {
        const unsigned pixel = first_pixel + j * ACROSS + owner.across * RUN;
        float* to = y + place(pixel);
        UNROLL for (int k = 0; k < OWN_FILTERS; k++)
            if (exists(pixel, k)) copy_vector<RUN>(to + 1LL * below(k) * P * Q, &sums[k][j]);
    }
}

KERNEL(256, 1) add_splits(const float* parts, const float* bias, const float* residual, float* y) {
    add_parts<P * Q>(parts, bias, residual, y);
}
