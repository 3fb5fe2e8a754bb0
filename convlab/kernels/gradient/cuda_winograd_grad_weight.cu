// x (N, C, H, W), dy (N, K, P, Q) -> dw (K, C, 3, 3), at stride 1.
//
// The filters' gradient by Winograd's F(3x3, 2x2), in float32, NCHW. A 2x2 patch of dy slides over the
// 4x4 patch of x beneath it, which gives a 3x3 share of dw in 16 multiplies, where the plain way takes 36.
//
// This is cuda_winograd.cu backwards. x is transformed as it is there, and dy by the transpose of the
// outputs' transform. The 16 matrix products run over the patches, and the transpose of the filters'
// transform turns their sums into dw. A block owns 64 filters x 32 channels, and one of SPLITS shares
// of the patches, which it walks through 8 at a time.

#include "../common.cuh"
#include "../gemm/tile_product.cuh"
#include "../shape.cuh"
#include "../gemm/winograd.cuh"
using T = float;
#include "shares.cuh"

constexpr int STEPS = ceil_div(PATCHES, STEP), STEPS_PER_SPLIT = ceil_div(STEPS, SPLITS);

struct StagedPatch {
    float x[16][TILE_COLUMNS], dy[16][TILE_FILTERS];
    float gap[4];  // it keeps the stores of neighbouring patches off each other's banks
};

union Shared {
    StagedPatch staged[2][STEP];
    Meeting sums;
};

// The first transpose would end in -b. Its sign has moved to the second's d, where it costs nothing.
INLINE Vector<float, 4> slope_transform(float a, float b) { return {a, a + b, a - b, b}; }
struct Three { float at[3]; };
INLINE Three weight_transform(float a, float b, float c, float d) {
    return {a + (b + c) * 0.5f, (b - c) * 0.5f, (b + c) * 0.5f - d};
}

KERNEL(THREADS, 1) reduce(const float* __restrict__ x, const float* __restrict__ dy, float* __restrict__ dw) {
    extern __shared__ float4 memory[];
    Shared& shared = *reinterpret_cast<Shared*>(memory);
    const int first_filter = blockIdx.x % FILTER_TILES * TILE_FILTERS;
    const int first_channel = blockIdx.x / FILTER_TILES * TILE_COLUMNS;
    const int first_step = SPLITS == 1 ? 0 : blockIdx.y * STEPS_PER_SPLIT;
    const int end_step = min(first_step + STEPS_PER_SPLIT, STEPS);

    // To transform, a thread takes one patch, in one channel of x and two of dy. Neighbouring lanes
    // take neighbouring patches, so their loads coalesce.
    const int along = threadIdx.x % STEP, beside = threadIdx.x / STEP;
    float d[4][4];
    Vector<float, 2> slopes[2][2];
    auto fetch = [&](int step) {
        const unsigned wanted = step * STEP + along;
        const bool exists = wanted < PATCHES;
        const Patch patch = patch_at(wanted);
        const int c = first_channel + beside, k = first_filter + 2 * beside;
        load_patch(d, x + (((patch.n * C + c) * H + patch.p - PAD_TOP) * W + patch.q - PAD_LEFT), patch,
                   exists && (C % TILE_COLUMNS == 0 || c < C));
        const float* corner = dy + (((patch.n * K + k) * P + patch.p) * Q + patch.q);
        UNROLL for (int filter = 0; filter < 2; filter++) {
            UNROLL for (int i = 0; i < 2; i++) {
                slopes[filter][i] = {};
                UNROLL for (int j = 0; j < 2; j += RUN)
                    if (exists && (K % TILE_FILTERS == 0 || k + filter < K) && has_output(patch, i, j))
                        copy_vector<RUN>(slopes[filter][i].at + j,
                                         corner + (filter * P + i * DILATION_H) * Q + j * DILATION_W);
            }
        }
    };
    auto transform = [&](int stage) {
        StagedPatch& to = shared.staged[stage][along];
        transform_patch(d, [&](int at, float value) { to.x[at][beside] = value; });
        Vector<float, 2> pairs[16];
        UNROLL for (int filter = 0; filter < 2; filter++) {
            Vector<float, 4> columns[2];
            UNROLL for (int j = 0; j < 2; j++)
                columns[j] = slope_transform(slopes[filter][0].at[j], slopes[filter][1].at[j]);
            UNROLL for (int i = 0; i < 4; i++) {
                const auto row = slope_transform(columns[0].at[i], columns[1].at[i]);
                UNROLL for (int j = 0; j < 4; j++) pairs[4 * i + j].at[filter] = row.at[j];
            }
        }
        UNROLL for (int at = 0; at < 16; at++) copy_vector<2>(&to.dy[at][2 * beside], pairs[at].at);
    };

    const int position = threadIdx.x / 16;
    const Owner<4, 4> owner(threadIdx.x % 16);
    alignas(16) float sums[16][8] = {};
    // There is twice as much to transform as in the forward kernel, so the warps are staggered. Half of
    // them transform before their multiplies and half after, and each half's multiplies fill the other's
    // waits. The registers are loaded a whole step ahead.
    const bool is_early = threadIdx.x < THREADS / 2;
    fetch(first_step);
    transform(0);
    fetch(first_step + 1);
#pragma unroll 1
    for (int step = first_step, stage = 0; step < end_step; step++, stage ^= 1) {
        __syncthreads();
        if (is_early) transform(stage ^ 1), fetch(step + 2);
        UNROLL for (int i = 0; i < STEP; i++)
            owner.multiply(sums, shared.staged[stage][i].dy[position], shared.staged[stage][i].x[position]);
        if (!is_early) transform(stage ^ 1), fetch(step + 2);
    }

    const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    dw += blockIdx.y * WEIGHTS;
    UNROLL for (int half = 0; half < 2; half++) {
        meet(shared.sums, sums, owner, half);
        UNROLL for (int turn = 0; turn < 4; turn++) {
            auto m = [&](int at) -> float& { return shared.sums[at][8 * turn + warp][lane]; };
            Three columns[4];
            UNROLL for (int j = 0; j < 4; j++) columns[j] = weight_transform(m(j), m(4 + j), m(8 + j), m(12 + j));
            const int k = first_filter + 32 * half + 8 * turn + warp;
            // A lane's nine weights lie side by side in dw. They go back through the rows that this
            // warp has just read, so that its stores coalesce.
            __syncwarp();
            UNROLL for (int r = 0; r < 3; r++) {
                const auto row = weight_transform(columns[0].at[r], columns[1].at[r], columns[2].at[r], columns[3].at[r]);
                UNROLL for (int s = 0; s < 3; s++) {
                    const int at = 9 * lane + 3 * r + s;
                    shared.sums[at / 32][8 * turn + warp][at % 32] = row.at[s];
                }
            }
            __syncwarp();
            UNROLL for (int i = 0; i < 9; i++) {
                const int tap = 9 * first_channel + 32 * i + lane;
                if (k < K && tap < 9 * C) dw[k * 9 * C + tap] = m(i);
            }
        }
    }
}
