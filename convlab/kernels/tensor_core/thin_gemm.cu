// x (PIXELS, C), w (K, C), biases (K) or null -> y (PIXELS, K).
//
// A 1x1 convolution with few channels or few filters, as in MobileNetV2. It is float16 or bfloat16,
// summed in float32.
//
// Memory sets the pace, and the filters are small enough to stay in the L1 cache. So there is no shared
// memory and no barrier: a warp loads its pixels straight into fragments, multiplies them by every
// filter, and stores straight from the fragments. The filters are mma's rows, and the pixels its columns.

#include "../common.cuh"
#include "../epilogue.cuh"
#include "../shape.cuh"
#include "mma.cuh"
using given::THREADS, given::TILES;  // a block's threads, and a warp's tiles of 8 pixels

constexpr int PIXELS = N * P * Q, STEPS = ceil_div(C, 32);
constexpr int FRAGMENTS = K <= 16 ? 1 : 2;  // of 16 filters, that a warp takes at a time
constexpr int OWN = 2 * FRAGMENTS;          // a lane's filters. They are neighbours, so one store takes their results

// A sum's order is free. So a lane loads eight neighbouring channels, whichever ones mma takes them for.
using Eight = Vector<unsigned, 4>;

INLINE Eight load_filter(const Half* from, bool inside) { return inside ? *reinterpret_cast<const Eight*>(from) : Eight{}; }

// A pixel is read only once. With no_allocate it does not push the filters out of the L1 cache.
INLINE Eight load_pixel(const Half* from, bool inside) {
    Eight words = {};
    if (inside)
        asm volatile("ld.global.nc.L1::no_allocate.v4.u32 {%0,%1,%2,%3}, [%4];"
                     : "=r"(words.at[0]), "=r"(words.at[1]), "=r"(words.at[2]), "=r"(words.at[3]) : "l"(from));
    return words;
}

KERNEL(THREADS, 1) convolve(const Half* __restrict__ x, const Half* __restrict__ w, const Half* __restrict__ biases,
                            const Half* __restrict__ residual, Half* __restrict__ y) {
    const int g = threadIdx.x % 32 / 4, t = threadIdx.x % 4, first = (blockIdx.x * THREADS + threadIdx.x) / 32 * 8 * TILES;
    auto channel = [&](int step) { return 32 * step + 8 * t; };
    auto has_step = [&](int step) { return C % 32 == 0 || channel(step) < C; };
    auto has_pixel = [](int pixel) { return PIXELS % (THREADS / 32 * 8 * TILES) == 0 || pixel < PIXELS; };

    Eight b[TILES][STEPS];
    UNROLL for (int i = 0; i < TILES; i++)
        UNROLL for (int step = 0; step < STEPS; step++) {
            const int pixel = first + 8 * i + g;
            b[i][step] = load_pixel(x + pixel * C + channel(step), has_pixel(pixel) && has_step(step));
        }

    UNROLL for (int first_k = 0; first_k < K; first_k += 8 * OWN) {
        const int k = first_k + g * OWN;
        const bool has_filters = K % (8 * OWN) == 0 || k < K;
        Vector<Half, OWN> bias = {};
        if (biases && has_filters) copy_vector<OWN>(bias.at, biases + k);
        float sums[TILES][FRAGMENTS][4] = {};
        UNROLL for (int step = 0; step < STEPS; step++)
            UNROLL for (int j = 0; j < FRAGMENTS; j++) {
                const Half* filter = w + (k + 2 * j) * C + channel(step);
                const bool inside = has_filters && has_step(step);
                const Eight upper = load_filter(filter, inside), lower = load_filter(filter + C, inside);
                UNROLL for (int word = 0; word < 4; word += 2) {
                    const unsigned a[4] = {upper.at[word], lower.at[word], upper.at[word + 1], lower.at[word + 1]};
                    UNROLL for (int i = 0; i < TILES; i++) mma(sums[i][j], a, b[i][step].at + word);
                }
            }

        auto pixel = [&](int i) { return first + i / 2 * 8 + 2 * t + i % 2; };  // a lane has two in each tile
        Vector<Half, OWN> results[2 * TILES];
        UNROLL for (int i = 0; i < 2 * TILES; i++) {
            float values[OWN];
            UNROLL for (int j = 0; j < OWN; j++) values[j] = sums[i / 2][j / 2][j % 2 * 2 + i % 2] + float(bias.at[j]);
            finish<OWN>(values, residual + pixel(i) * K + k, has_filters && has_pixel(pixel(i)));
            UNROLL for (int j = 0; j < OWN; j++) results[i].at[j] = Half(values[j]);
        }
        UNROLL for (int i = 0; i < 2 * TILES; i++)
            if (has_filters && has_pixel(pixel(i))) copy_vector<OWN>(y + pixel(i) * K + k, results[i].at);
    }
}
