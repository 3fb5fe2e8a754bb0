// Lesson 16. x (N, C, H, W), w (K, C, 3, 3), bias (K) or null -> y (N, K, P, Q), at stride 1.
//
// Winograd's F(2x2, 3x3) in float32, NCHW: 16 multiplies for a 2x2 patch of outputs, where the
// plain way takes 36.
//
// Each 3x3 filter and each 4x4 patch of input is transformed into 16 numbers. Each of those 16
// positions is then a matrix product of its own, over the channels. A last transform turns the 16
// sums into 2x2 outputs. The filters are transformed first; all the rest happens in one kernel, so
// the transformed input, four times the input's size, never reaches global memory.
//
// A block owns 64 filters x 32 patches and walks through the channels 8 at a time. Its threads take
// turns at two jobs. To transform, a thread is one (channel, patch). To multiply, see winograd.cuh.

#include "../common.cuh"
#include "../epilogue.cuh"
#include "../shape.cuh"
#include "../split_k.cuh"
#include "tile_product.cuh"
#include "winograd.cuh"
using given::TRANSPOSED;  // for the input's gradient: w is (C, K, 3, 3), and flipped

constexpr int STEPS = ceil_div(C, STEP), STEPS_PER_SPLIT = ceil_div(STEPS, SPLITS);

struct FilterStep { float at[16][STEP][TILE_FILTERS]; };

union Shared {
    struct {
        FilterStep filters[2];
        float patches[2][16][STEP][TILE_COLUMNS];
    } staged;
    Meeting sums;
};

INLINE Vector<float, 4> filter_transform(float a, float b, float c) {
    return {a, (a + c + b) * 0.5f, (a + c - b) * 0.5f, c};
}
INLINE Vector<float, 2> output_transform(float a, float b, float c, float d) {
    return {a + b + c, b - c - d};
}

// One block for each step of each tile of filters. Past the last filter or channel it writes zeros.
KERNEL(STEP * TILE_FILTERS, 1) transform_filters(const float* __restrict__ w, FilterStep* __restrict__ steps) {
    // Through shared memory, since w is contiguous along the channels and `steps` along the filters.
    __shared__ float taps[TILE_FILTERS][STEP * 9 + 1];
    UNROLL for (int i = 0; i < 9; i++) {
        const int at = i * STEP * TILE_FILTERS + threadIdx.x, tap = at % 9;
        const int filter = TRANSPOSED ? at / 9 % TILE_FILTERS : at / (STEP * 9);
        const int channel = TRANSPOSED ? at / (9 * TILE_FILTERS) : at / 9 % STEP;
        const int k = blockIdx.x / STEPS * TILE_FILTERS + filter, c = blockIdx.x % STEPS * STEP + channel;
        const float value = k < K && c < C ? w[(TRANSPOSED ? c * K + k : k * C + c) * 9 + tap] : 0;
        taps[filter][channel * 9 + (TRANSPOSED ? 8 - tap : tap)] = value;
    }
    __syncthreads();
    const int filter = threadIdx.x % TILE_FILTERS, channel = threadIdx.x / TILE_FILTERS;
    const float* g = &taps[filter][channel * 9];
    Vector<float, 4> columns[3];
    UNROLL for (int s = 0; s < 3; s++) columns[s] = filter_transform(g[s], g[3 + s], g[6 + s]);
    UNROLL for (int i = 0; i < 4; i++) {
        const auto row = filter_transform(columns[0].at[i], columns[1].at[i], columns[2].at[i]);
        UNROLL for (int j = 0; j < 4; j++) steps[blockIdx.x].at[4 * i + j][channel][filter] = row.at[j];
    }
}

KERNEL(THREADS, 1) convolve(const float* __restrict__ x, const FilterStep* __restrict__ steps,
                            const float* __restrict__ bias, const float* __restrict__ residual,
                            float* __restrict__ y) {
    extern __shared__ float4 memory[];
    Shared& shared = *reinterpret_cast<Shared*>(memory);
    const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    const int filter_tile = blockIdx.x % FILTER_TILES;
    const int first_step = SPLITS == 1 ? 0 : blockIdx.y * STEPS_PER_SPLIT;
    const int end_step = min(first_step + STEPS_PER_SPLIT, STEPS);
    const float4* from = reinterpret_cast<const float4*>(steps + filter_tile * STEPS + first_step) + threadIdx.x;

    // This lane's patch. Past the end, the last patch stands in.
    const unsigned wanted = blockIdx.x / FILTER_TILES * TILE_COLUMNS + lane;
    const Patch patch = patch_at(min(wanted, PATCHES - 1));
    const int n = patch.n, p = patch.p, q = patch.q;
    x += (n * C * H + p - PAD_TOP) * W + q - PAD_LEFT;

    float d[4][4];
    auto fetch = [&](int step, int stage) {
        const int c = step * STEP + warp;
        load_patch(d, x + c * H * W, patch, C % STEP == 0 || c < C);
        float4* to = reinterpret_cast<float4*>(&shared.staged.filters[stage]) + threadIdx.x;
        UNROLL for (int i = 0; i < sizeof(FilterStep) / 16; i += THREADS) start_copy<16>(to + i, from + i);
        from += sizeof(FilterStep) / 16;
        commit_group();
    };
    auto transform = [&](int stage) {
        transform_patch(d, [&](int at, float value) { shared.staged.patches[stage][at][warp][lane] = value; });
    };

    const int position = threadIdx.x / 16;
    const Owner<4, 4> owner(lane % 16);
    alignas(16) float sums[16][8] = {};
    wait_for_last_kernel();
    fetch(first_step, 0);
    transform(0);
#pragma unroll 1
    for (int step = first_step, stage = 0; step < end_step; step++, stage ^= 1) {
        wait_group<0>();
        __syncthreads();
        // The next patch is asked for before the multiplies and used after them: they hide the wait.
        const bool more = step + 1 < end_step;
        if (more) fetch(step + 1, stage ^ 1);
        UNROLL for (int c = 0; c < STEP; c++)
            owner.multiply(sums, shared.staged.filters[stage].at[position][c], shared.staged.patches[stage][position][c]);
        if (more) transform(stage ^ 1);
    }

    y += blockIdx.y * (N * K * P * Q) + (n * K * P + p) * Q + q;
    residual += (n * K * P + p) * Q + q;
    UNROLL for (int half = 0; half < 2; half++) {
        // Output (i, j) of the patch, for the filter that this warp takes in one of four turns.
        auto filter_in = [&](int turn) { return filter_tile * TILE_FILTERS + 32 * half + 8 * turn + warp; };
        auto place = [&](int turn, int i, int j) { return (filter_in(turn) * P + i * DILATION_H) * Q + j * DILATION_W; };
        auto exists = [&](int turn, int i, int j) {
            return wanted < PATCHES && filter_in(turn) < K && p + i * DILATION_H < P
                                    && (RUN == 2 || q + j * DILATION_W < Q);
        };
        float biases[4] = {};
        if (SPLITS == 1 && bias) {
            UNROLL for (int turn = 0; turn < 4; turn++) biases[turn] = bias[min(filter_in(turn), K - 1)];
        }
        meet(shared.sums, sums, owner, half);
        Vector<float, 2> rows[4][2];
        UNROLL for (int turn = 0; turn < 4; turn++) {
            auto m = [&](int at) { return shared.sums[at][8 * turn + warp][lane]; };
            Vector<float, 2> columns[4];
            UNROLL for (int j = 0; j < 4; j++) columns[j] = output_transform(m(j), m(4 + j), m(8 + j), m(12 + j));
            UNROLL for (int i = 0; i < 2; i++) {
                auto& row = rows[turn][i];
                row = output_transform(columns[0].at[i], columns[1].at[i], columns[2].at[i], columns[3].at[i]);
                if constexpr (SPLITS == 1) {
                    row = {row.at[0] + biases[turn], row.at[1] + biases[turn]};
                    UNROLL for (int j = 0; j < 2; j += RUN)
                        finish<RUN>(row.at + j, residual + place(turn, i, j), exists(turn, i, j));
                }
            }
        }
        UNROLL for (int turn = 0; turn < 4; turn++)
            UNROLL for (int i = 0; i < 2; i++)
                UNROLL for (int j = 0; j < 2; j += RUN)
                    if (exists(turn, i, j)) copy_vector<RUN>(y + place(turn, i, j), rows[turn][i].at + j);
    }
}

KERNEL(256, 1) add_splits(const float* parts, const float* bias, const float* residual, float* y) {
    add_parts<P * Q>(parts, bias, residual, y);
}
