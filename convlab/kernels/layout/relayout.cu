// Lesson 17. x (images, ROWS, COLUMNS) -> y (images, COLUMNS, ROWS).
//
// Between NCHW and NHWC, and between 16 bits and float32 on the way. Where this copy is a
// convolution's last step, it also does the epilogue, since the residual lies in the layout of y.
//
// Each image is a matrix of ROWS x COLUMNS, to be transposed: channels by pixels, or pixels
// by channels. A block reads a tile along its rows and writes it along its columns, so both sides
// are coalesced. A shared row has an odd length, which spreads a column over the banks.
//
// With INTERLEAVED it is x (ROWS, images, COLUMNS) -> y (COLUMNS, images, ROWS), for the filters' gradient.

#include "../common.cuh"
#include "../epilogue.cuh"
using given::IMAGES, given::ROWS, given::COLUMNS, given::INTERLEAVED;
using given::TILE_ROWS, given::TILE_COLUMNS, given::THREADS;  // a block's tile, and its threads
using given::FROM_BYTES, given::TO_BYTES;                     // 2 for a Half, 4 for float32

using From = FloatOrHalf<FROM_BYTES == 4>;
using To = FloatOrHalf<TO_BYTES == 4>;

constexpr int DOWN = ceil_div(ROWS, TILE_ROWS), ACROSS = ceil_div(COLUMNS, TILE_COLUMNS);
constexpr int ROW_PITCH = INTERLEAVED ? IMAGES * COLUMNS : COLUMNS, COLUMN_PITCH = INTERLEAVED ? IMAGES * ROWS : ROWS;
constexpr int TILE = TILE_ROWS * TILE_COLUMNS;
constexpr int IN_RUN = run_length(COLUMNS | TILE_COLUMNS), OUT_RUN = run_length(ROWS | TILE_ROWS);

KERNEL(THREADS, 1) transpose(const From* __restrict__ x, const To* __restrict__ residual, To* __restrict__ y) {
    __shared__ float tile[TILE_ROWS][TILE_COLUMNS | 1];
    const int image = blockIdx.x / (DOWN * ACROSS);
    const int from = image * COLUMNS * (INTERLEAVED ? 1 : ROWS), to = image * ROWS * (INTERLEAVED ? 1 : COLUMNS);
    const int top = blockIdx.x / ACROSS % DOWN * TILE_ROWS, left = blockIdx.x % ACROSS * TILE_COLUMNS;

    // All of a thread's loads are on their way before it waits for the first.
    Vector<From, IN_RUN> loaded[ceil_div(TILE, THREADS * IN_RUN)] = {};
    UNROLL for (int turn = 0; turn * THREADS * IN_RUN < TILE; turn++) {
        const unsigned i = (turn * THREADS + threadIdx.x) * IN_RUN;
        const int row = top + i / TILE_COLUMNS, column = left + i % TILE_COLUMNS;
        if (i < TILE && row < ROWS && column < COLUMNS)
            copy_vector<IN_RUN>(loaded[turn].at, x + from + row * ROW_PITCH + column);
    }
    UNROLL for (int turn = 0; turn * THREADS * IN_RUN < TILE; turn++) {
        const unsigned i = (turn * THREADS + threadIdx.x) * IN_RUN;
        UNROLL for (int j = 0; j < IN_RUN; j++)
            if (i < TILE) tile[i / TILE_COLUMNS][i % TILE_COLUMNS + j] = float(loaded[turn].at[j]);
    }
    __syncthreads();

    UNROLL for (int turn = 0; turn * THREADS * OUT_RUN < TILE; turn++) {
        const unsigned i = (turn * THREADS + threadIdx.x) * OUT_RUN;
        const int row = top + i % TILE_ROWS, column = left + i / TILE_ROWS;
        if (i >= TILE || row >= ROWS || column >= COLUMNS) continue;
        float values[OUT_RUN];
        UNROLL for (int j = 0; j < OUT_RUN; j++) values[j] = tile[i % TILE_ROWS + j][i / TILE_ROWS];
        finish<OUT_RUN>(values, residual + to + column * COLUMN_PITCH + row);
        Vector<To, OUT_RUN> run;
        UNROLL for (int j = 0; j < OUT_RUN; j++) run.at[j] = To(values[j]);
        copy_vector<OUT_RUN>(y + to + column * COLUMN_PITCH + row, run.at);
    }
}
