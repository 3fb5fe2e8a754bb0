// Lesson 20, continued: implicit GEMM on Hopper, channels last. directions.cuh says what is multiplied.
//
// The warps are specialised. One thread asks TMA for each step's operands, which land in a ring of STAGES
// buffers. The other warps work in warpgroups of four, and point wgmma at a buffer. So no thread loads an
// operand or computes its address. Two barriers for each buffer say when it is full and when it is empty.
//
// A block is persistent: it works through tiles, one after another, and the ring is already filling for the
// next while one is written out. A tile is GROUPS_DOWN x GROUPS_ACROSS warpgroups of 64 rows x WIDTH columns.

#include "../../common.cuh"
#include "../../epilogue.cuh"
#include "../../shape.cuh"
#include "../../split_k.cuh"
#include "../padding.cuh"
#include "instructions.cuh"
using given::GROUPS_DOWN, given::GROUPS_ACROSS, given::WIDTH;
using given::STEP, given::STAGES;  // the depth of one buffer, and the buffers in the ring
using given::PIECE;                // the columns that are written out together
using given::KEPT_STEPS;           // if not 0, a block's tiles all have the same filters, and these steps of them stay

constexpr int WARPGROUPS = GROUPS_DOWN * GROUPS_ACROSS, TILE_COLUMNS = GROUPS_ACROSS * WIDTH;
constexpr int STEP_BYTES = STEP * sizeof(Value);

// A transposed operand takes the same room, as boxes of STEP x 64.
using StepOfA = Value[GROUPS_DOWN * 64][STEP];
using StepOfB = Value[TILE_COLUMNS][STEP];
using Sums = float[WIDTH / 8][4];

#include "directions.cuh"
#include "write_out.cuh"

struct Shared {
    StepOfA a[KEPT_STEPS ? KEPT_STEPS : STAGES];
    StepOfB b[STAGES];
    Piece pieces[WARPGROUPS];
    Barrier full[STAGES], empty[STAGES];
};

// A place in the ring, and how often it has come round.
struct Turn {
    unsigned stage = 0, round = 0;
    INLINE void advance() { if (++stage == STAGES) stage = 0, round++; }
};

// Split-K: where this block's share of a tile's steps starts, or with `next` = 1 where it ends.
INLINE unsigned share_of(const Tile& tile, int next = 0) {
    return tile.steps() * ((SPLITS == 1 ? 0 : blockIdx.y) + next) / SPLITS;
}

INLINE void fill_ring(Shared& shared, const TensorMap& images, const TensorMap& matrix) {
    Turn turn;
#pragma unroll 1
    for (unsigned i = blockIdx.x; i < TILES; i += gridDim.x) {
        const Tile tile(i);
#pragma unroll 1
        for (unsigned step = share_of(tile); step < share_of(tile, 1); step++, turn.advance()) {
            shared.empty[turn.stage].wait_for(turn.round - 1);
            tile.load(images, matrix, step, shared.a[KEPT_STEPS ? step : turn.stage], shared.b[turn.stage],
                      shared.full[turn.stage], KEPT_STEPS && i > blockIdx.x);
        }
    }
}

// One step's wgmmas are still running when the next step's are started, so the tensor cores never wait.
INLINE void multiply(Sums& sums, Shared& shared, Turn& turn, int steps, int first_row, int first_column) {
    auto release = [&](unsigned stage) { if (threadIdx.x % 32 == 0) shared.empty[stage].arrive(); };
    unsigned last = 0;
#pragma unroll 1
    for (int step = 0; step < steps; step++, last = turn.stage, turn.advance()) {
        shared.full[turn.stage].wait_for(turn.round);
        const auto a = descriptor<TRANSPOSES_A ? 128 : STEP_BYTES>(shared.a[KEPT_STEPS ? step : turn.stage][first_row]);
        const auto b = descriptor<STEP_BYTES>(shared.b[turn.stage][first_column]);
        open_wgmmas();
        // The next 32 bytes of depth lie further along the rows or, transposed, 16 rows of 128 bytes further on.
        UNROLL for (int i = 0; i < STEP_BYTES / 32; i++) wgmma(sums, a + i * (TRANSPOSES_A ? 128 : 2), b + i * (OF_WEIGHT ? 128 : 2));
        commit_wgmmas();
        wait_for_wgmmas<1>();
        if (step > 0) release(last);
    }
    wait_for_wgmmas<0>();
    asm volatile("" : WGMMA_SUMS(sums) :: "memory");  // only now do they exist: the compiler must not read them earlier
    if (steps > 0) release(last);
}

KERNEL(128 * WARPGROUPS + 32, 1) convolve(const __grid_constant__ TensorMap images, const __grid_constant__ TensorMap matrix,
                                          const Value* __restrict__ biases, const Value* __restrict__ residual,
                                          Out* __restrict__ y) {
    extern __shared__ __align__(1024) unsigned char memory[];
    Shared& shared = *reinterpret_cast<Shared*>(memory);
    const unsigned group = __shfl_sync(~0u, threadIdx.x / 128, 0);  // the compiler now knows that all lanes agree
    const bool loads = group == WARPGROUPS;
    if (loads && is_elected()) {
        images.prefetch(), matrix.prefetch();
        UNROLL for (int i = 0; i < STAGES; i++) shared.full[i].expect_threads(1), shared.empty[i].expect_threads(4 * WARPGROUPS);
        show_barriers_to_tma();
    }
    __syncthreads();
    wait_for_last_kernel();
    if (loads) {
        if (is_elected()) fill_ring(shared, images, matrix);
        return;
    }

    const unsigned down = group % GROUPS_DOWN, across = group / GROUPS_DOWN;
    Turn turn;
#pragma unroll 1
    for (unsigned i = blockIdx.x; i < TILES; i += gridDim.x) {
        const Tile tile(i);
        Writer writer{shared.pieces[group], tile, group};
        writer.prefetch(biases, residual);
        Sums sums = {};
        multiply(sums, shared, turn, share_of(tile, 1) - share_of(tile), 64 * down, WIDTH * across);
        writer.write(sums, residual, y);
    }
}

// (K, taps, C) -> (C, taps, K), filled up with zeros. A thread writes one run of filters. A warp takes
// four runs of eight channels, so that it both reads and writes whole sectors.
KERNEL(256, 1) transpose_filters(const Value* __restrict__ from, Value* __restrict__ to) {
    wait_for_last_kernel();
    const unsigned team = (blockIdx.x * 256 + threadIdx.x) / 4;
    const int c = team % C, tap = team / C % (R * S), k = (team / (C * R * S) * 4 + threadIdx.x % 4) * COPY_RUN;
    if (k >= K) return;
    alignas(16) Value run[COPY_RUN];
    UNROLL for (int i = 0; i < COPY_RUN; i++) run[i] = k + i < K ? from[((k + i) * R * S + tap) * C + c] : Value{};
    copy_vector<COPY_RUN>(to + (c * R * S + tap) * padded(K) + k, run);
}

KERNEL(256, 1) add_splits(const float* parts, const Value* bias, const Value* residual, Value* y) {
    add_parts<1, OUTPUTS, INNER>(parts, bias, residual, y);
}
