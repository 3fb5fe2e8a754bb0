// x (N, C, H, W), dy (N, K, P, Q) -> dw (K, C/GROUPS, R, S).
//
// The filters' gradient as an implicit GEMM in float32, NCHW:
// dw[filter, tap] = sum over pixel of dy[filter, pixel] * patch[tap, pixel], where a tap is a (c, r, s).
//
// This is cuda_gemm.cu with the pixels as the depth. The result is small and the sum is long, so many
// blocks share each tile (split-K). Both inputs are contiguous along the depth, where the multiplies
// want a row for each entry of it. So they are turned on their way into shared memory, value by value.

#include "../common.cuh"
#include "../gemm/tile_product.cuh"
#include "../shape.cuh"
using T = float;
#include "shares.cuh"
using given::TILE_FILTERS, given::TILE_TAPS;  // a block's weights
using given::OWN_FILTERS, given::OWN_TAPS;    // a thread's weights
using given::STEP, given::STAGES;             // the pixels of one buffer, and the number of buffers
using given::RESIDENT;                        // blocks on one multiprocessor; it caps the registers

constexpr int GROUP_C = C / GROUPS, GROUP_K = K / GROUPS, TAPS = GROUP_C * R * S, PIXELS = N * P * Q;
constexpr int STEPS = ceil_div(PIXELS, STEP), STEPS_PER_SPLIT = ceil_div(STEPS, SPLITS);
constexpr int FILTER_TILES = ceil_div(GROUP_K, TILE_FILTERS), TAP_TILES = ceil_div(TAPS, TILE_TAPS);
constexpr int ACROSS = TILE_TAPS / OWN_TAPS, DOWN = TILE_FILTERS / OWN_FILTERS, THREADS = ACROSS * DOWN;
constexpr int AT_ONCE = THREADS / STEP;  // the taps, or filters, that the threads fetch side by side
constexpr int FETCHED_TAPS = TILE_TAPS / AT_ONCE;
constexpr bool PADDED = PAD_TOP > 0 || (P - 1) * STRIDE_H + (R - 1) * DILATION_H >= H
                     || PAD_LEFT > 0 || (Q - 1) * STRIDE_W + (S - 1) * DILATION_W >= W;

// Along one axis, a bit for each tap that falls inside the image, when the first falls on `start`.
template <int COUNT, int DILATION, int SIZE>
INLINE unsigned taps_inside(int start) {
    auto before = [&](int edge) {  // how many taps fall before it
        return unsigned(min(max(edge - start + DILATION - 1, 0), COUNT * DILATION)) / DILATION;
    };
    return (1u << before(SIZE)) - (1u << before(0));
}

KERNEL(THREADS, RESIDENT) reduce(const float* __restrict__ x, const float* __restrict__ dy, float* __restrict__ dw) {
    // + 4 keeps the copies of neighbouring pixels off each other's banks.
    __shared__ alignas(16) float x_tile[STAGES][STEP][TILE_TAPS + 4];
    __shared__ alignas(16) float dy_tile[STAGES][STEP][TILE_FILTERS + 4];

    const int first_tap = blockIdx.x % TAP_TILES * TILE_TAPS;
    const int first_filter = blockIdx.x / TAP_TILES % FILTER_TILES * TILE_FILTERS;
    const int group = GROUPS == 1 ? 0 : blockIdx.x / (TAP_TILES * FILTER_TILES);
    const int first_step = SPLITS == 1 ? 0 : blockIdx.y * STEPS_PER_SPLIT;
    const int end_step = min(first_step + STEPS_PER_SPLIT, STEPS);

    // Neighbouring lanes fetch neighbouring pixels, so their loads coalesce. A thread's taps never
    // change, so it works out once where each lies in a patch, and which row and column of the patch
    // it needs, as two bits. Past the end, the last tap stands in.
    const int along = threadIdx.x % STEP, beside = threadIdx.x / STEP;
    unsigned offsets[FETCHED_TAPS], needs[FETCHED_TAPS];
    UNROLL for (int j = 0; j < FETCHED_TAPS; j++) {
        const int wanted = first_tap + beside + j * AT_ONCE;
        const int tap = TAPS % TILE_TAPS == 0 ? wanted : min(wanted, TAPS - 1);
        const int c = tap / (R * S), r = tap / S % R, s = tap % S;
        offsets[j] = 4u * ((c * H + r * DILATION_H) * W + s * DILATION_W);  // in bytes: it saves a shift
        needs[j] = 1u << r | 1u << R << s;
    }

    auto fetch = [&](int step, int stage) {
        const unsigned pixel = step * STEP + along;
        const bool exists = PIXELS % STEP == 0 || pixel < PIXELS;
        const int n = pixel / (P * Q), place = pixel % (P * Q);
        const int top = unsigned(place) / Q * STRIDE_H - PAD_TOP, left = unsigned(place) % Q * STRIDE_W - PAD_LEFT;
        const unsigned has = exists ? taps_inside<R, DILATION_H, H>(top) | taps_inside<S, DILATION_W, W>(left) << R : 0;
        const float* corner = x + (((n * C + group * GROUP_C) * H + top) * W + left);
        UNROLL for (int j = 0; j < FETCHED_TAPS; j++)
            start_copy<4>(&x_tile[stage][along][beside + j * AT_ONCE], reinterpret_cast<const char*>(corner) + offsets[j],
                          PADDED ? (needs[j] & ~has) == 0 : exists);

        const int filter = first_filter + beside;
        const float* slopes = dy + ((n * K + group * GROUP_K + filter) * (P * Q) + place);
        UNROLL for (int k = 0; k < TILE_FILTERS; k += AT_ONCE)
            start_copy<4>(&dy_tile[stage][along][beside + k], slopes + 1LL * k * P * Q,
                          exists && (GROUP_K % TILE_FILTERS == 0 || filter + k < GROUP_K));
    };

    const Owner<DOWN, ACROSS> owner(threadIdx.x);
    alignas(16) float sums[OWN_FILTERS][OWN_TAPS] = {};
    pipeline<STAGES>(first_step, end_step, fetch, [&](int stage) {
        UNROLL for (int i = 0; i < STEP; i++) owner.multiply(sums, dy_tile[stage][i], x_tile[stage][i]);
    });

    constexpr int RUN = run_length(TAPS);
    dw += blockIdx.y * WEIGHTS + group * GROUP_K * TAPS;
    UNROLL for (int k = 0; k < OWN_FILTERS; k++) {
        UNROLL for (int j = 0; j < OWN_TAPS; j += RUN) {
            const int filter = first_filter + owner.row(k), tap = first_tap + owner.column(j);
            if (filter < GROUP_K && tap < TAPS) copy_vector<RUN>(dw + filter * TAPS + tap, &sums[k][j]);
        }
    }
}
