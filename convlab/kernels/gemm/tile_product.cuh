// Lesson 15: the heart of every float32 matrix product here. A block multiplies two tiles that lie in
// shared memory, a row for each entry of depth, and its threads keep the sums in registers.

// Where a thread's sums lie in the result's tile, among DOWN x ACROSS threads. They come in runs of 4
// rows and 4 columns, side by side with its neighbours'.
template <int DOWN, int ACROSS>
struct Owner {
    int down, across;

    // Each four lanes form a 2 x 2 square, so every vector read from shared memory serves two
    // neighbours, which halves its cost.
    INLINE explicit Owner(unsigned thread)
        : down(thread / 2 % 2 + thread / (2 * ACROSS) * 2), across(thread % 2 + thread / 4 % (ACROSS / 2) * 2) {}

    // The place in the tile of sums[i][j].
    INLINE int row(int i) const { return i / 4 * 4 * DOWN + i % 4 + 4 * down; }
    INLINE int column(int j) const { return j / 4 * 4 * ACROSS + j % 4 + 4 * across; }

    // One entry of depth: `left` has a value for each row of the tile, and `right` one for each column.
    template <int ROWS, int COLUMNS>
    INLINE void multiply(float (&sums)[ROWS][COLUMNS], const float* left, const float* right) const {
        alignas(16) float of_column[COLUMNS], of_row[ROWS];
        UNROLL for (int j = 0; j < COLUMNS; j += 4) copy_vector<4>(of_column + j, right + column(j));
        UNROLL for (int i = 0; i < ROWS; i += 4) copy_vector<4>(of_row + i, left + row(i));
        UNROLL for (int i = 0; i < ROWS; i++)
            UNROLL for (int j = 0; j < COLUMNS; j++) sums[i][j] += of_row[i] * of_column[j];
    }
};

// Walks down the depth. `fetch(step, stage)` starts the copies of a step's tiles into one of STAGES
// buffers. They are on their way while `multiply(stage)` works on an earlier step's.
template <int STAGES, typename Fetch, typename Multiply>
INLINE void pipeline(int first_step, int end_step, Fetch fetch, Multiply multiply) {
    UNROLL for (int ahead = 0; ahead < STAGES - 1; ahead++) {
        if (first_step + ahead < end_step) fetch(first_step + ahead, ahead);
        commit_group();
    }
#pragma unroll 1
    for (int step = first_step, stage = 0; step < end_step; step++) {
        // One barrier says two things: this step's tiles have landed, and the last one's are free.
        wait_group<STAGES - 2>();
        __syncthreads();
        if (step + STAGES - 1 < end_step) fetch(step + STAGES - 1, stage == 0 ? STAGES - 1 : stage - 1);
        commit_group();
        multiply(stage);
        stage = stage == STAGES - 1 ? 0 : stage + 1;
    }
}
