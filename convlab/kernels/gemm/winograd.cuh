// Lesson 16: what Winograd's method for a convolution shares with that for its filters' gradient.
//
// Both cut the output into 2x2 patches, each under a 4x4 patch of input, and both turn the work into 16
// matrix products. A block's 256 threads do all 16, for a tile of 64 filters x 32 columns. Each half
// warp takes one of them, which is called its position, and each thread holds 16 x 8 of its sums.

constexpr int TILE_FILTERS = 64, TILE_COLUMNS = 32, STEP = 8, THREADS = 256;
constexpr int PATCH_ROWS = ceil_div(P, 2 * DILATION_H) * DILATION_H;
constexpr int PATCH_COLUMNS = ceil_div(Q, 2 * DILATION_W) * DILATION_W;
constexpr int PATCHES = N * PATCH_ROWS * PATCH_COLUMNS, FILTER_TILES = ceil_div(K, TILE_FILTERS);
constexpr int RUN = DILATION_W == 1 && Q % 2 == 0 ? 2 : 1;  // a patch's outputs that move as one vector

// A patch's first output. With dilation, its rows and columns are that far apart, and patches interleave.
struct Patch { int n, p, q; };
INLINE Patch patch_at(unsigned patch) {
    const unsigned row = patch / PATCH_COLUMNS % PATCH_ROWS, column = patch % PATCH_COLUMNS;
    return {int(patch / (PATCH_ROWS * PATCH_COLUMNS)), int(row / DILATION_H * 2 * DILATION_H + row % DILATION_H),
            int(column / DILATION_W * 2 * DILATION_W + column % DILATION_W)};
}

// Whether a patch's output (i, j) lies inside the result.
INLINE bool has_output(Patch patch, int i, int j) {
    return (P % (2 * DILATION_H) == 0 || patch.p + i * DILATION_H < P)
        && (Q % (2 * DILATION_W) == 0 || patch.q + j * DILATION_W < Q);
}

// The input under a patch, from its top left `corner` on; or zeros, if it is not `wanted`.
INLINE void load_patch(float (&d)[4][4], const float* corner, Patch patch, bool wanted) {
    UNROLL for (int i = 0; i < 4; i++) {
        UNROLL for (int j = 0; j < 4; j++) {
            const bool inside = wanted && within(patch.p - PAD_TOP + i * DILATION_H, H)
                                       && within(patch.q - PAD_LEFT + j * DILATION_W, W);
            d[i][j] = inside ? corner[i * DILATION_H * W + j * DILATION_W] : 0;
        }
    }
}

INLINE Vector<float, 4> input_transform(float a, float b, float c, float d) {
    return {a - c, b + c, c - b, b - d};
}

// A transform works along one axis. It is applied to the columns, then to the rows.
// `store(position, value)` gets each of the 16 results.
template <typename Store>
INLINE void transform_patch(const float (&d)[4][4], Store store) {
    Vector<float, 4> columns[4];
    UNROLL for (int j = 0; j < 4; j++) columns[j] = input_transform(d[0][j], d[1][j], d[2][j], d[3][j]);
    UNROLL for (int i = 0; i < 4; i++) {
        const auto row = input_transform(columns[0].at[i], columns[1].at[i], columns[2].at[i], columns[3].at[i]);
        UNROLL for (int j = 0; j < 4; j++) store(4 * i + j, row.at[j]);
    }
}

// The 16 sums that the last transform needs lie with 16 different threads. They meet in shared memory,
// half the filters at a time.
using Meeting = float[16][TILE_FILTERS / 2][TILE_COLUMNS + 4];  // + 4 keeps the stores off each other's banks

INLINE void meet(Meeting& meeting, const float (&sums)[16][8], Owner<4, 4> owner, int half) {
    __syncthreads();
    UNROLL for (int k = 0; k < 8; k++)
        UNROLL for (int j = 0; j < 8; j += 4)
            copy_vector<4>(&meeting[threadIdx.x / 16][owner.row(k)][owner.column(j)], &sums[8 * half + k][j]);
    __syncthreads();
}
