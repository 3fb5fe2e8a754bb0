// Lesson 20. x (N, H, W, C), w (K, R, S, C), bias (K) or null -> y (N, P, Q, K).
//
// Implicit GEMM on the tensor cores of any card from the T4 on: float16, bfloat16 or TF32, with sums in
// float32. Hopper has a faster way, in the folder hopper.
//
// A block works through tiles of TILE_PIXELS x TILE_FILTERS outputs, one after another. For each it
// walks down the depth, (r, s, c), a STEP at a time, through a ring of STAGES buffers, and the ring is
// already filling for the next tile while one is written out. In a buffer each pixel and each filter
// is one row of 128 bytes. The row's eight 16-byte pieces are swizzled (piece ^ row % 8), so that one
// piece of eight rows in a run covers all 32 banks. Each warp helps to fill the ring, reads its
// operands into registers with ldmatrix, and multiplies them with mma.
//
// A warp's outputs are fragments of 16 x 8, and each lane holds 4 sums of every fragment.

#include "../common.cuh"
#include "../epilogue.cuh"
#include "../shape.cuh"
#include "../split_k.cuh"
#include "mma.cuh"
#include "padding.cuh"
using given::TILE_PIXELS, given::TILE_FILTERS;  // a block's outputs
using given::WARP_PIXELS, given::WARP_FILTERS;  // a warp's outputs
using given::STAGES;                            // buffers in the ring
using given::RESIDENT;                          // blocks on one multiprocessor; it caps the registers

constexpr int PIECE = 16 / sizeof(Value), STEP = 8 * PIECE, PADDED_C = padded(C);
constexpr int DEPTH = R * S * PADDED_C, STEPS = ceil_div(DEPTH, STEP * SPLITS), PIXELS = N * P * Q;
constexpr int FILTER_TILES = ceil_div(K, TILE_FILTERS), TILES = ceil_div(PIXELS, TILE_PIXELS) * FILTER_TILES;
constexpr int THREADS = 32 * (TILE_PIXELS / WARP_PIXELS) * (TILE_FILTERS / WARP_FILTERS);
constexpr int ROWS_AT_ONCE = THREADS * COPY_RUN / STEP, COPY_BYTES = COPY_RUN * sizeof(Value);
constexpr int AHEAD = STAGES - 1;  // the steps that are on their way

struct Stage { Value pixels[TILE_PIXELS][STEP], filters[TILE_FILTERS][STEP]; };
using Sums = float[WARP_PIXELS / 16][WARP_FILTERS / 8][4];

INLINE int swizzled(int row, int column) { return column ^ (row % 8 * PIECE); }

// A lane holds two neighbouring columns of each fragment. With the filters dealt to the rows in this
// order, its columns are runs of NEIGHBOURS filters: one store each, and four lanes' runs adjoin.
constexpr int OUT_RUN = SPLITS == 1 && K % PIECE == 0 ? PIECE : run_length(K);
constexpr int NEIGHBOURS = OUT_RUN < 2 ? 2 : OUT_RUN, BUNCH = 4 * NEIGHBOURS;
INLINE int filter_in_row(int row) { return row / BUNCH * BUNCH + row % 8 / 2 * NEIGHBOURS + row % BUNCH / 8 * 2 + row % 2; }

// A lane finishes BATCH runs of filters before it stores them, so that its loads of the residual are
// in flight together. More would not fit in its registers.
template <bool BIASED, typename T>
INLINE void write_out(const Sums& sums, const Value* bias, const Value* residual, T* y, int first_pixel, int first_filter) {
    constexpr int ROWS = WARP_PIXELS / 8, RUNS = WARP_FILTERS / 4 / OUT_RUN;  // a lane's outputs
    constexpr int BATCH = RESIDUAL && ROWS == 2 ? 2 : 1;
    const int lane = threadIdx.x % 32;
    auto pixel_in = [&](int i) { return first_pixel + 8 * i + lane / 4; };
    auto filter_in = [&](int run) {
        const int j = run * OUT_RUN;  // among the lane's columns
        return first_filter + j / NEIGHBOURS * BUNCH + lane % 4 * NEIGHBOURS + j % NEIGHBOURS;
    };
    auto exists = [&](int i, int k) { return pixel_in(i) < PIXELS && (K % TILE_FILTERS == 0 || k < K); };

    UNROLL for (int first = 0; first < RUNS; first += BATCH) {
        alignas(16) T results[BATCH][ROWS][OUT_RUN];
        UNROLL for (int run = 0; run < BATCH; run++) {
            const int j = (first + run) * OUT_RUN, k = filter_in(first + run);
            alignas(16) Value biases[OUT_RUN];
            if (BIASED) copy_vector<OUT_RUN>(biases, bias + min(k, K - OUT_RUN));
            UNROLL for (int i = 0; i < ROWS; i++) {
                float values[OUT_RUN];
                UNROLL for (int at = 0; at < OUT_RUN; at++) {
                    const float sum = sums[i / 2][(j + at) / 2][i % 2 * 2 + (j + at) % 2];
                    values[at] = BIASED ? sum + float(biases[at]) : sum;
                }
                if constexpr (SPLITS == 1) finish<OUT_RUN>(values, residual + pixel_in(i) * K + k, exists(i, k));
                UNROLL for (int at = 0; at < OUT_RUN; at++) results[run][i][at] = T(values[at]);
            }
        }
        UNROLL for (int run = 0; run < BATCH; run++) {
            const int k = filter_in(first + run);
            UNROLL for (int i = 0; i < ROWS; i++)
                if (exists(i, k)) copy_vector<OUT_RUN>(y + pixel_in(i) * K + k, results[run][i]);
        }
    }
}

INLINE void epilogue(const Sums& sums, const Value* bias, const Value* residual, void* y, unsigned tile,
                     int warp_pixel, int warp_filter) {
    const int first_pixel = tile / FILTER_TILES * TILE_PIXELS + warp_pixel;
    const int first_filter = tile % FILTER_TILES * TILE_FILTERS + warp_filter;
    if constexpr (SPLITS > 1)
        write_out<false>(sums, bias, residual, static_cast<float*>(y) + blockIdx.y * (PIXELS * K), first_pixel, first_filter);
    else if (bias)
        write_out<true>(sums, bias, residual, static_cast<Value*>(y), first_pixel, first_filter);
    else
        write_out<false>(sums, bias, residual, static_cast<Value*>(y), first_pixel, first_filter);
}

// One thread's part in filling the ring: the same column of several rows, step after step and tile
// after tile. Past the last pixel, the last one stands in.
struct Loader {
    static constexpr int OWN_PIXELS = TILE_PIXELS / ROWS_AT_ONCE;
    const Value *x, *w;
    int row, column;
    unsigned tile = blockIdx.x, step = 0, stage = 0;
    int top[OWN_PIXELS], left[OWN_PIXELS], corner[OWN_PIXELS], k;

    INLINE void start_tile() {
        k = tile % FILTER_TILES * TILE_FILTERS + filter_in_row(row);
        UNROLL for (int i = 0; i < OWN_PIXELS; i++) {
            const unsigned pixel = min(tile / FILTER_TILES * TILE_PIXELS + i * ROWS_AT_ONCE + row, PIXELS - 1);
            top[i] = int(pixel / Q % P) * STRIDE_H - PAD_TOP;
            left[i] = int(pixel % Q) * STRIDE_W - PAD_LEFT;
            corner[i] = ((int(pixel / (P * Q)) * H + top[i]) * W + left[i]) * PADDED_C;
        }
    }

    INLINE void fetch_into(Stage& to) {
        const unsigned depth = ((SPLITS == 1 ? 0 : blockIdx.y * STEPS) + step) * STEP + column, tap = depth / PADDED_C;
        const int down = tap / S * DILATION_H, right = tap % S * DILATION_W;
        const int offset = (down * W + right) * PADDED_C + depth % PADDED_C;
        const bool real = DEPTH % (STEP * SPLITS) == 0 || depth < DEPTH;
        const Value* filter = w + (1LL * k * DEPTH + depth);
        UNROLL for (int i = 0; i < TILE_FILTERS; i += ROWS_AT_ONCE)
            start_copy<COPY_BYTES>(&to.filters[i + row][swizzled(row, column)], filter + 1LL * filter_in_row(i) * DEPTH,
                                real && (K % TILE_FILTERS == 0 || k + filter_in_row(i) < K));
        UNROLL for (int i = 0; i < OWN_PIXELS; i++)
            start_copy<COPY_BYTES>(&to.pixels[i * ROWS_AT_ONCE + row][swizzled(row, column)], x + (corner[i] + offset),
                                real && within(top[i] + down, H) && within(left[i] + right, W));
    }

    INLINE void fetch_next(Stage* ring) {
        if (tile < TILES) {
            fetch_into(ring[stage]);
            if (++stage == STAGES) stage = 0;
            if (++step == STEPS) {
                step = 0, tile += gridDim.x;
                start_tile();
            }
        }
        commit_group();
    }
};

// Four matrices of 8 rows x 16 bytes from shared memory, spread over the lanes as mma wants them. Each
// lane names one of their 32 rows.
INLINE void load_matrices(unsigned (&to)[4], const Value* row) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3]) : "r"(shared_address(row)));
    if constexpr (TF32) {
        UNROLL for (int i = 0; i < 4; i++) to[i] = to_tf32(__uint_as_float(to[i]));
    }
}

INLINE void multiply(Sums& sums, const Stage& stage, int first_pixel, int first_filter) {
    const int lane = threadIdx.x % 32;
    UNROLL for (int depth = 0; depth < STEP; depth += 2 * PIECE) {
        unsigned a[WARP_PIXELS / 16][4], b[WARP_FILTERS / 16][4];
        UNROLL for (int i = 0; i < WARP_PIXELS / 16; i++)
            load_matrices(a[i], &stage.pixels[first_pixel + 16 * i + lane % 16][swizzled(lane, depth + lane / 16 * PIECE)]);
        UNROLL for (int j = 0; j < WARP_FILTERS / 16; j++)
            load_matrices(b[j], &stage.filters[first_filter + 16 * j + lane / 16 * 8 + lane % 8]
                                              [swizzled(lane, depth + lane / 8 % 2 * PIECE)]);
        UNROLL for (int i = 0; i < WARP_PIXELS / 16; i++)
            UNROLL for (int j = 0; j < WARP_FILTERS / 8; j++) {
                if constexpr (TF32) mma_tf32(sums[i][j], a[i], b[j / 2] + j % 2 * 2);
                else mma(sums[i][j], a[i], b[j / 2] + j % 2 * 2);
            }
    }
}

KERNEL(THREADS, RESIDENT) convolve(const Value* __restrict__ x, const Value* __restrict__ w,
                                   const Value* __restrict__ bias, const Value* __restrict__ residual,
                                   void* __restrict__ y) {
    extern __shared__ __align__(1024) Stage ring[];
    Loader loader{x, w, int(threadIdx.x / (STEP / COPY_RUN)), int(threadIdx.x % (STEP / COPY_RUN) * COPY_RUN)};
    loader.start_tile();
    wait_for_last_kernel();
#pragma unroll 1
    for (int step = 0; step < AHEAD; step++) loader.fetch_next(ring);

    const int warp = threadIdx.x / 32;
    const int warp_pixel = warp % (TILE_PIXELS / WARP_PIXELS) * WARP_PIXELS;
    const int warp_filter = warp / (TILE_PIXELS / WARP_PIXELS) * WARP_FILTERS;
#pragma unroll 1
    for (unsigned tile = blockIdx.x, stage = 0; tile < TILES; tile += gridDim.x) {
        Sums sums = {};
        auto take_step = [&] {
            wait_group<AHEAD - 1>();
            __syncthreads();  // this step has landed, and an older buffer is free
            loader.fetch_next(ring);
            multiply(sums, ring[stage], warp_pixel, warp_filter);
            if (++stage == STAGES) stage = 0;
        };
#pragma unroll 1
        for (int step = 1; step < STEPS; step++) take_step();
        take_step();
        epilogue(sums, bias, residual, y, tile, warp_pixel, warp_filter);
    }
}

KERNEL(256, 1) add_splits(const float* parts, const Value* bias, const Value* residual, Value* y) {
    add_parts<1>(parts, bias, residual, y);
}
