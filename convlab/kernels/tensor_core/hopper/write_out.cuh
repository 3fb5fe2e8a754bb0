// A warpgroup's sums, on their way through the epilogue to memory.
//
// A lane holds two rows and many columns, but in memory the rows are neighbours. So the sums are
// transposed through shared memory, a PIECE of the columns at a time, and leave as whole lines.

constexpr bool FINISHES = SPLITS == 1;  // if not, it writes float32 parts, and add_splits does the epilogue
constexpr bool ADDS_RESIDUAL = FINISHES && RESIDUAL;
using Out = FloatOrHalf<TF32 || !FINISHES>;

constexpr int LINE = 128 / sizeof(Out);  // the rows in one swizzled line of shared memory
constexpr int RUN = INNER % (LINE / 8) ? run_length(INNER) : LINE / 8;  // the rows that one store moves
constexpr int RUNS_IN_COLUMN = 64 / RUN;

struct Piece {
    Out lines[64 / LINE][PIECE][LINE];
    INLINE Out* at(unsigned column, unsigned row) { return &lines[row / LINE][column][row % LINE ^ column % 8 * (LINE / 8)]; }
};

struct Writer {
    Piece& piece;
    const Tile& tile;
    unsigned group;
    Value bias[2] = {};  // of this lane's two rows

    INLINE void sync() const { sync_some<128>(1 + group); }

    // Calls `move(cell, index)` for each of this thread's runs, in the piece that starts at column `first`.
    template <typename Move>
    INLINE void for_each_run(int first, Move move) const {
        const unsigned box = tile.first_box + group % GROUPS_DOWN;
        const int first_column = tile.first_column + group / GROUPS_DOWN * WIDTH + first, first_row = box % BOXES_IN_TAP * 64;
        UNROLL for (int turn = 0; turn < PIECE * RUNS_IN_COLUMN; turn += 128) {
            const unsigned run = turn + threadIdx.x % 128;
            const unsigned column = run / RUNS_IN_COLUMN, row = run % RUNS_IN_COLUMN * RUN;
            const int place = tile.place(first_column + column);
            if (column < PIECE && place >= 0 && box < BOXES && first_row + row < INNER)
                move(piece.at(column, row), place + box / BOXES_IN_TAP * INNER + first_row + row);
        }
    }

    // The residual waits in the cells that the results will take. A thread fills only those that it
    // empties itself, so this needs no barrier before it.
    INLINE void fetch_residual(const Value* residual, int first) const {
        if constexpr (ADDS_RESIDUAL) {
            for_each_run(first, [&](Out* cell, int index) {
                if constexpr (RUN * sizeof(Out) >= 4) start_copy<RUN * sizeof(Out)>(cell, residual + index);
                else *cell = Out(residual[index]);
            });
            commit_group();
        }
    }

    // Asks for what the epilogue needs, which then arrives while the tile is multiplied.
    INLINE void prefetch(const Value* biases, const Value* residual) {
        fetch_residual(residual, 0);
        UNROLL for (int i = 0; i < 2; i++) {
            const int row = (tile.first_box + group % GROUPS_DOWN) * 64 + threadIdx.x / 32 % 4 * 16 + 8 * i + threadIdx.x % 32 / 4;
            if (FINISHES && biases && row < INNER) bias[i] = biases[row];
        }
    }

    // Finishes two fragments, which are 16 columns of a warp's 16 rows, into the piece.
    INLINE void finish_fragments(const float (*sums)[4], int column) const {
        const unsigned lane = threadIdx.x % 32, row = threadIdx.x / 32 % 4 * 16;
        auto finished = [&](int i, Out residual) {
            const float value = sums[i / 4][i % 4] + float(bias[i / 2 % 2]);
            return Out(FINISHES ? activate(ADDS_RESIDUAL ? value + float(residual) : value) : value);
        };
        if constexpr (sizeof(Out) == 4) {
            UNROLL for (int i = 0; i < 8; i++) {
                Out* cell = piece.at(column + i / 4 * 8 + lane % 4 * 2 + i % 2, row + i / 2 % 2 * 8 + lane / 4);
                *cell = finished(i, *cell);
            }
        } else {
            Out* cell = piece.at(column + lane / 16 * 8 + lane % 8, row + lane / 8 % 2 * 8);
            union { unsigned pairs[4]; Out values[8]; } own = {};
            if (ADDS_RESIDUAL) load_transposed(own.pairs, cell);
            UNROLL for (int i = 0; i < 8; i++) own.values[i] = finished(i, own.values[i]);
            store_transposed(cell, own.pairs);
        }
    }

    INLINE void write(const Sums& sums, const Value* residual, Out* y) const {
        if (!FINISHES) y += blockIdx.y * OUTPUTS;
        UNROLL for (int first = 0; first < WIDTH; first += PIECE) {
            if (first > 0) fetch_residual(residual, first);
            if (ADDS_RESIDUAL) wait_group<0>();
            sync();
            UNROLL for (int j = 0; j < PIECE; j += 16) finish_fragments(sums + (first + j) / 8, j);
            sync();
            for_each_run(first, [&](Out* cell, int index) { copy_vector<RUN>(y + index, cell); });
        }
    }
};
