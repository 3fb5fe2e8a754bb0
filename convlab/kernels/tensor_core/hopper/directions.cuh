// A convolution and its two gradients, each as one matrix product: out[column][row] = a[row] . b[column].
//
//   direction   rows             columns   depth            a   b
//   FORWARD     filters          pixels    (channel, tap)   w   x
//   OF_INPUT    channels         pixels    (filter, tap)    w   dy
//   OF_WEIGHT   (tap, channel)   filters   pixels           x   dy
//
// Where an operand's depth does not run along memory, wgmma transposes it as it reads. It can do that only
// in 16 bits. So in TF32, OF_INPUT gets a transposed copy of the filters, and there is no OF_WEIGHT.
// wgmma takes 64 rows, but nearly any number of columns. So the pixels are the columns where they can be,
// and a tile's width is cut to give every multiprocessor an equal share.

using given::DIRECTION;
constexpr bool FORWARD = DIRECTION == 0, OF_INPUT = DIRECTION == 1, OF_WEIGHT = DIRECTION == 2;
constexpr bool TRANSPOSES_A = !FORWARD && !TF32;

__device__ constexpr int gcd(int a, int b) { return b ? gcd(b, a % b) : a; }
__device__ constexpr int floor_div(int a, int b) { return a / b - (a % b < 0); }

// The windows along one axis. For the input's gradient, the pixels that leave one remainder by the stride
// form a phase: they all meet the same few taps, and their windows on dy lie side by side.
template <int SIZE, int OUTPUTS, int TAPS, int STRIDE, int DILATION, int PAD>
struct Axis {
    static constexpr int PHASES = OF_INPUT ? STRIDE : 1, WINDOWS = OF_INPUT ? ceil_div(SIZE, STRIDE) : OUTPUTS;
    static constexpr int TAP_STEP = PHASES / gcd(PHASES, DILATION);
    static constexpr int FIRST_CORNER = OF_INPUT ? floor_div(PAD - (TAPS - 1) * DILATION, STRIDE) : -PAD;
    int phase, first_tap = 0;

    INLINE Axis(unsigned i) : phase(i % PHASES) {
        while (PHASES > 1 && first_tap < TAPS && (phase + PAD - first_tap * DILATION) % STRIDE) first_tap++;
    }
    INLINE unsigned taps() const { return ceil_div(TAPS - first_tap, TAP_STEP); }
    INLINE int tap(int i) const { return first_tap + i * TAP_STEP; }
    INLINE static int corner(int window) { return FIRST_CORNER + window * (OF_INPUT ? 1 : STRIDE); }
    INLINE int offset(int tap) const {  // from a window's corner
        return OF_INPUT ? unsigned(phase + PAD - tap * DILATION - FIRST_CORNER * STRIDE) / STRIDE : tap * DILATION;
    }
};
using Down = Axis<H, P, R, STRIDE_H, DILATION_H, PAD_TOP>;
using Across = Axis<W, Q, S, STRIDE_W, DILATION_W, PAD_LEFT>;

constexpr int PHASES = Down::PHASES * Across::PHASES, PIXELS = N * Down::WINDOWS * Across::WINDOWS;
constexpr int SUMMED = OF_WEIGHT ? PIXELS : FORWARD ? C : K, STEPS_IN_TAP = ceil_div(SUMMED, STEP);
constexpr int OUTPUTS = FORWARD ? N * P * Q * K : OF_INPUT ? N * H * W * C : K * R * S * C;

// The rows come in OUT_TAPS runs of INNER, the result's last axis. A box is 64 rows of one run.
constexpr int INNER = FORWARD ? K : C, OUT_TAPS = OF_WEIGHT ? R * S : 1, COLUMNS = OF_WEIGHT ? K : PIXELS;
constexpr int BOXES_IN_TAP = ceil_div(INNER, 64), BOXES = OUT_TAPS * BOXES_IN_TAP;
constexpr int ROW_TILES = ceil_div(BOXES, GROUPS_DOWN), COLUMN_TILES = ceil_div(COLUMNS, TILE_COLUMNS);
constexpr int TILES_IN_PHASE = ROW_TILES * COLUMN_TILES, TILES = PHASES * TILES_IN_PHASE;

struct Window {
    unsigned image, row, column;
    INLINE Window(unsigned pixel)
        : image(pixel / (Down::WINDOWS * Across::WINDOWS)), row(pixel / Across::WINDOWS % Down::WINDOWS),
          column(pixel % Across::WINDOWS) {}
};

// How many steps a tile's sums take, what to load for each, and where the results go.
struct Tile {
    Down down;
    Across across;
    unsigned first_box, first_column;

    // Tiles that read the same columns are neighbours, so that they meet in the L2 cache.
    INLINE Tile(unsigned i)
        : down(i / TILES_IN_PHASE / Across::PHASES), across(i / TILES_IN_PHASE),
          first_box(i % ROW_TILES * GROUPS_DOWN), first_column(i / ROW_TILES % COLUMN_TILES * TILE_COLUMNS) {}

    INLINE unsigned taps() const { return OF_WEIGHT ? 1 : down.taps() * across.taps(); }  // that the sums run over
    INLINE unsigned steps() const { return taps() * STEPS_IN_TAP; }

    INLINE void load(const TensorMap& images, const TensorMap& matrix, unsigned step, StepOfA& a, StepOfB& b,
                     Barrier& landed, bool holds_a) const {
        auto gather = [&](void* rows, unsigned pixel, int channel, int r, int s) {
            const Window at(pixel);
            images.gather(rows, landed, channel, Across::corner(at.column), Down::corner(at.row), at.image,
                          across.offset(s), down.offset(r));
        };
        // TMA is slow to write zeros, so rows past the last one are left as they are. Nothing stores their sums.
        constexpr int ROWS = !TRANSPOSES_A && INNER < 64 * GROUPS_DOWN ? INNER : 64 * GROUPS_DOWN;
        landed.arrive_and_expect(sizeof b + (holds_a ? 0 : ROWS * sizeof a[0]));
        if constexpr (OF_WEIGHT) {
            UNROLL for (int i = 0; i < GROUPS_DOWN; i++) {
                const unsigned box = min(first_box + i, BOXES - 1), tap = box / BOXES_IN_TAP;
                gather(a[64 * i], step * STEP, box % BOXES_IN_TAP * 64, tap / S, tap % S);
            }
            UNROLL for (int j = 0; j < TILE_COLUMNS; j += 64) matrix.load(b[j], landed, first_column + j, 0, step * STEP);
        } else {
            // The taps are the inner loop, so each finds the pixels of the last few in the L2 cache.
            const unsigned tap = step % taps(), depth = step / taps() * STEP;
            const int r = down.tap(tap / across.taps()), s = across.tap(tap % across.taps());
            UNROLL for (int j = 0; j < TILE_COLUMNS; j += WIDTH) gather(b[j], first_column + j, depth, r, s);
            if (holds_a) return;
            if (!TRANSPOSES_A) return matrix.load(a, landed, depth, r * S + s, 64 * first_box);
            UNROLL for (int i = 0; i < GROUPS_DOWN; i++) matrix.load(a[64 * i], landed, 64 * (first_box + i), r * S + s, depth);
        }
    }

    // Where a column's first row lies in the result, or -1 if the column is past the edge.
    INLINE int place(unsigned column) const {
        if (column >= COLUMNS) return -1;
        if (PHASES == 1) return column * OUT_TAPS * INNER;
        const Window at(column);
        const int h = at.row * STRIDE_H + down.phase, w = at.column * STRIDE_W + across.phase;
        return h < H && w < W ? ((at.image * H + h) * W + w) * C : -1;
    }
};
