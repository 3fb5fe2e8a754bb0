// Lesson 22. x (N, H, W, C), dy (N, P, Q, K) -> dw (K, R, S, C), or SPLITS shares of it.
//
// The gradient of a first layer's filters, from the same tiles of x as cuda_stem.cu. Now the pixels are
// what mma sums over. Its rows are 16 filters of dy, and its columns 8 neighbouring values of a window.
// A warp keeps its sums in registers for all its tiles, and dy goes straight from memory into registers.

#include "../common.cuh"
#include "../shape.cuh"
#include "../tensor_core/mma.cuh"
#include "../tensor_core/stem.cuh"
#include "shares.cuh"
using given::OWN_R;  // the rows of each filter that a block takes

// A lane loads 8 bytes of each of its pixels of dy, and a block takes the filters of eight lanes.
constexpr int OWN = 2 * PER_WORD, FILTERS = 8 * OWN, FRAGMENTS = FILTERS / 16;
constexpr int LOAD = K % OWN == 0 ? OWN : run_length(K);
constexpr int BANDS = ceil_div(R, OWN_R), ROW_RUNS = ceil_div(S * PIXEL, 8);
constexpr int ROWS = (TILE_ROWS - 1) * STRIDE_H + (OWN_R - 1) * DILATION_H + 1;

// A lane's word number `word` of a row for mma, where `value(i)` is the value at its i-th pixel.
template <typename Value>
INLINE unsigned word_of(int word, Value value) {
    if constexpr (TF32) return __float_as_uint(value(word));
    else return value(2 * word).bits | unsigned(value(2 * word + 1).bits) << 16;
}

KERNEL(32 * WARPS, 1) reduce(const T* __restrict__ x, const T* __restrict__ dy, void* __restrict__ out) {
    extern __shared__ unsigned tiles[];
    __shared__ float of_warps[WARPS][FILTERS][8];
    const unsigned warp = threadIdx.x / 32, g = threadIdx.x % 32 / 4, t = threadIdx.x % 4;
    const int first_k = blockIdx.x / BANDS * FILTERS, first_r = blockIdx.x % BANDS * OWN_R;
    unsigned* const tile = tiles + warp * ROWS * TILE_PITCH;

    float sums[OWN_R][ROW_RUNS][FRAGMENTS][4] = {};
    for (unsigned at = blockIdx.y * WARPS + warp; at < TILES; at += SPLITS * WARPS) {
        const Corner corner = corner_of(at);
        // A lane's pixels in each row are t, t + 4, t + 8 and t + 12. Those past the edge are zero on both sides.
        auto inside = [&](int row, int i) { return is_output(corner.p + row, corner.q + t + 4 * i); };
        alignas(16) T of_dy[TILE_ROWS][4][OWN] = {};
        UNROLL for (int row = 0; row < TILE_ROWS; row++)
            UNROLL for (int i = 0; i < 4; i++)
                UNROLL for (int j = 0; j < OWN; j += LOAD) {
                    const int pixel = (corner.n * P + corner.p + row) * Q + corner.q + t + 4 * i;
                    const int k = first_k + OWN * g + j;
                    if (inside(row, i) && (K % FILTERS == 0 || k < K))
                        copy_vector<LOAD>(&of_dy[row][i][j], dy + pixel * K + k);
                }
        Rows<ROWS, TILE_PITCH, H, W> inputs;
        const int top = corner.p * STRIDE_H - PAD_TOP + first_r * DILATION_H;
        inputs.load(x + corner.n * H * W * C, top, corner.q * STRIDE_W - PAD_LEFT);
        inputs.store(tile);
        __syncwarp();
        UNROLL for (int step = 0; step < 4 / PER_WORD; step += 2) {
            unsigned a[TILE_ROWS][FRAGMENTS][4];
            UNROLL for (int row = 0; row < TILE_ROWS; row++)
                UNROLL for (int i = 0; i < 4 * FRAGMENTS; i++)
                    a[row][i / 4][i % 4] = word_of(step + i / 2 % 2, [&](int pixel) {
                        return rounded(of_dy[row][pixel][i / 4 * 2 + i % 2]);
                    });
            UNROLL for (int run = 0; run < ROW_RUNS; run++)
                UNROLL for (int r = 0; r < OWN_R; r++)
                    UNROLL for (int row = 0; row < TILE_ROWS; row++) {
                        const T* from = reinterpret_cast<T*>(tile + (row * STRIDE_H + r * DILATION_H) * TILE_PITCH);
                        auto value = [&](int i) {
                            const T loaded = from[(int(t) + 4 * i) * STRIDE_W * PIXEL + 8 * run + int(g)];
                            return inside(row, i) ? loaded : T{};
                        };
                        const unsigned b[2] = {word_of(step, value), word_of(step + 1, value)};
                        UNROLL for (int j = 0; j < FRAGMENTS; j++) multiply(sums[r][run][j], a[row][j], b);
                    }
        }
        __syncwarp();
    }

    // The warps' sums are added in a fixed order, 8 values of each filter at a time.
    UNROLL for (int r = 0; r < OWN_R; r++)
        UNROLL for (int run = 0; run < ROW_RUNS; run++) {
            UNROLL for (int i = 0; i < 2 * OWN; i++)
                of_warps[warp][OWN * g + i / 2][2 * t + i % 2] = sums[r][run][i / 4][i % 4];
            __syncthreads();
            const unsigned filter = threadIdx.x / 8, i = 8 * run + threadIdx.x % 8;
            if (filter < FILTERS && first_k + filter < K && first_r + r < R && i < S * PIXEL && i % PIXEL < C) {
                float total = 0;
                UNROLL for (int other = 0; other < WARPS; other++) total += of_warps[other][filter][i % 8];
                write_share(out, (((first_k + filter) * R + first_r + r) * S + i / PIXEL) * C + i % PIXEL, total);
            }
            __syncthreads();
        }
}
