// Lesson 20. x (N, H, W, C), w (C, R, S, GROUP), biases (C) or null -> y (N, P, Q, C).
//
// Convolution in small groups, as in ResNeXt: GROUP filters see the same GROUP channels, and no others.
// It is float16 or bfloat16, summed in float32.
//
// A group's sums are so short that memory sets the pace, as in depthwise work. So a block copies a
// tile of 64 channels into shared memory once, with its halo. Each of its four warps keeps 16 filters
// in registers, and gathers the windows straight from the tile. A block takes tile after tile, so the
// filters are fetched only once.

#include "../common.cuh"
#include "../epilogue.cuh"
#include "../shape.cuh"
#include "mma.cuh"
using given::HALF_ROWS;  // a tile is 8 outputs wide, and an mma takes one row from each of its two halves
using given::STAGES;     // the tiles that shared memory holds: with two, one arrives while the other is used
using given::RESIDENT;   // the blocks that should fit on a multiprocessor

constexpr int GROUP = C / GROUPS, STEPS = ceil_div(S * GROUP, 16);  // the mmas for one row of a filter
constexpr int TILES_DOWN = ceil_div(P, 2 * HALF_ROWS), TILES_ACROSS = ceil_div(Q, 8);
constexpr int TILES = N * TILES_DOWN * TILES_ACROSS;
constexpr int ROWS = (2 * HALF_ROWS - 1) * STRIDE_H + (R - 1) * DILATION_H + 1;
constexpr int COLUMNS = 7 * STRIDE_W + (S - 1) * DILATION_W + 1;

// Against bank conflicts, pixels are padded, and columns that lie a stride apart are kept side by side.
constexpr int PITCH = GROUP < 16 ? 72 : 80, PHASE = ceil_div(COLUMNS, STRIDE_W), ROW_PITCH = STRIDE_W * PHASE * PITCH;
constexpr int RESULT_PITCH = 72;
INLINE int place_of(unsigned column) { return (column % STRIDE_W * PHASE + column / STRIDE_W) * PITCH; }

// An mma's filters all see the same channels. So with groups of 4, half of its 8 columns are spare.
// (Zeros could keep two groups apart in one mma, but then one group's infinity would spoil the other.)
constexpr int WIDTH = GROUP < 8 ? GROUP : 8, FRAGMENTS = 16 / WIDTH;
constexpr int TOGETHER = GROUP < 16 ? 1 : 2;  // the fragments that belong to one group, and share their pixels

// A sum's order is free. So a lane takes four neighbours with one load, or zeros past the row's end.
INLINE Vector<unsigned, 2> four(const Half* first, unsigned depth) {
    const auto words = *reinterpret_cast<const Vector<unsigned, 2>*>(first);
    const unsigned mask = S * GROUP % 16 == 0 || depth < S * GROUP ? ~0u : 0;
    return {{words.at[0] & mask, words.at[1] & mask}};
}

struct Corner { int n, p, q; };  // a tile's first output
INLINE Corner corner_of(unsigned tile) {
    const unsigned band = tile / TILES_ACROSS;
    return {int(band / TILES_DOWN), int(band % TILES_DOWN * 2 * HALF_ROWS), int(tile % TILES_ACROSS * 8)};
}

KERNEL(128, RESIDENT) convolve(const Half* __restrict__ x, const Half* __restrict__ w, const Half* __restrict__ biases,
                               const Half* __restrict__ residual, Half* __restrict__ y) {
    extern __shared__ Vector<Half, 8> shared[];
    Half* const results = shared->at;
    Half* const tiles = results + 16 * HALF_ROWS * RESULT_PITCH;
    const int first_c = blockIdx.x * 64, piece = threadIdx.x % 8 * 8;
    auto fetch = [&](unsigned tile, int stage) {
        const auto [n, p, q] = corner_of(tile);
        UNROLL for (int first = 0; first < ROWS * COLUMNS; first += 16) {
            const unsigned i = first + threadIdx.x / 8;
            const int row = p * STRIDE_H - PAD_TOP + i / COLUMNS, column = q * STRIDE_W - PAD_LEFT + i % COLUMNS;
            const bool inside = within(row, H) && within(column, W);
            if (i < ROWS * COLUMNS && n < N)
                start_copy<16>(tiles + (stage * ROWS + i / COLUMNS) * ROW_PITCH + place_of(i % COLUMNS) + piece,
                               x + (inside ? ((n * H + row) * W + column) * C + first_c + piece : 0), inside);
        }
        commit_group();
    };
    UNROLL for (int stage = 0; stage < STAGES; stage++) fetch(blockIdx.y + stage * gridDim.y, stage);

    // The filters are fetched while the tile is on its way.
    const unsigned warp = threadIdx.x / 32, g = threadIdx.x % 32 / 4, t = threadIdx.x % 4;
    Vector<unsigned, 2> b[FRAGMENTS][R][STEPS];
    float bias[FRAGMENTS][2];
    UNROLL for (int j = 0; j < FRAGMENTS; j++) {
        const int k = first_c + 16 * warp + j * WIDTH;
        UNROLL for (int r = 0; r < R; r++)
            UNROLL for (int step = 0; step < STEPS; step++) {
                const unsigned depth = 16 * step + 4 * t;
                b[j][r][step] = four(w + ((k + g % WIDTH) * R + r) * S * GROUP + min(depth, S * GROUP - 4u), depth);
            }
        UNROLL for (int i = 0; i < 2; i++) bias[j][i] = biases ? float(biases[k + 2 * t % WIDTH + i]) : 0;
    }

    for (unsigned tile = blockIdx.y, stage = 0; tile < TILES; tile += gridDim.y, stage = (stage + 1) % STAGES) {
        wait_group<STAGES - 1>();
        __syncthreads();
        UNROLL for (int first = 0; first < FRAGMENTS; first += TOGETHER) {
            float sums[HALF_ROWS][TOGETHER][4];
            UNROLL for (int row = 0; row < HALF_ROWS; row++)
                UNROLL for (int i = 0; i < 4 * TOGETHER; i++) sums[row][i / 4][i % 4] = bias[first + i / 4][i % 2];
            // Neighbouring rows of outputs share rows of the tile, which the compiler then loads only once.
            UNROLL for (int step = 0; step < STEPS; step++) {
                const unsigned depth = 16 * step + 4 * t, s = min(depth / GROUP, S - 1u);
                const unsigned channel = (16 * warp + first * WIDTH) / GROUP * GROUP + depth % GROUP;
                const Half* column = tiles + stage * ROWS * ROW_PITCH + place_of(s * DILATION_W) + g * PITCH + channel;
                UNROLL for (int row = 0; row < HALF_ROWS; row++)
                    UNROLL for (int r = 0; r < R; r++) {
                        const Half* from = column + (row * STRIDE_H + r * DILATION_H) * ROW_PITCH;
                        const auto upper = four(from, depth), lower = four(from + HALF_ROWS * STRIDE_H * ROW_PITCH, depth);
                        const unsigned a[4] = {upper.at[0], lower.at[0], upper.at[1], lower.at[1]};
                        UNROLL for (int j = 0; j < TOGETHER; j++) mma(sums[row][j], a, b[first + j][r][step].at);
                    }
            }
            // The sums change threads through shared memory, so that the block can store whole lines.
            UNROLL for (int row = 0; row < 2 * HALF_ROWS; row++)
                UNROLL for (int j = 0; j < TOGETHER; j++) {
                    const float* pair = sums[row % HALF_ROWS][j] + row / HALF_ROWS * 2;
                    alignas(4) const Half both[2] = {Half(pair[0]), Half(pair[1])};
                    if (2 * t < WIDTH) copy_vector<2>(results + (8 * row + g) * RESULT_PITCH + 16 * warp + (first + j) * WIDTH + 2 * t, both);
                }
        }
        __syncthreads();
        fetch(tile + STAGES * gridDim.y, stage);

        const auto [n, p, q] = corner_of(tile);
        UNROLL for (int i = 0; i < HALF_ROWS; i++) {
            const int row = p + 2 * i + threadIdx.x / 64, column = q + threadIdx.x / 8 % 8;
            const int index = ((n * P + row) * Q + column) * C + first_c + piece;
            const bool inside = row < P && column < Q;
            alignas(16) Half run[8];
            copy_vector<8>(run, results + (16 * i + threadIdx.x / 8) * RESULT_PITCH + piece);
            if constexpr (RESIDUAL || ACTIVATION) {
                float values[8];
                UNROLL for (int j = 0; j < 8; j++) values[j] = float(run[j]);
                finish<8>(values, residual + index, inside);
                UNROLL for (int j = 0; j < 8; j++) run[j] = Half(values[j]);
            }
            if (inside) copy_vector<8>(y + index, run);
        }
    }
}
