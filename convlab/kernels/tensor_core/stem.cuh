// What a first layer's kernel shares with that of its filters' gradient: a warp's tile of x.

using given::TF32;        // 1 if the arrays are float32
using given::WARPS;       // in a block
using given::TILE_ROWS;   // a warp's tile has this many rows of 16 outputs
using given::TILE_PITCH;  // the 4-byte words in a row of its inputs
using given::PIXEL;       // the values in a pixel there: C, or one more so that each window starts a word

using T = FloatOrHalf<TF32>;
constexpr int PER_WORD = 4 / sizeof(T);
constexpr int TILES_DOWN = ceil_div(P, TILE_ROWS), TILES_ACROSS = ceil_div(Q, 16);
constexpr int TILES = N * TILES_DOWN * TILES_ACROSS;

struct Corner { int n, p, q; };  // a tile's first output
INLINE Corner corner_of(unsigned tile) {
    const unsigned band = tile / TILES_ACROSS;
    return {int(band / TILES_DOWN), int(band % TILES_DOWN * TILE_ROWS), int(tile % TILES_ACROSS * 16)};
}

INLINE bool is_output(int p, int q) { return (P % TILE_ROWS == 0 || p < P) && (Q % 16 == 0 || q < Q); }

INLINE Half rounded(Half value) { return value; }
INLINE float rounded(float value) { return __uint_as_float(to_tf32(value)); }

INLINE void multiply(float (&sums)[4], const unsigned* a, const unsigned* b) {
    if constexpr (TF32) mma_tf32(sums, a, b);
    else mma(sums, a, b);
}

// COUNT rows of PITCH words, on their way from an image or a filter to shared memory. They pass through a
// warp's registers value by value, so they need no alignment, and are padded and rounded on the way.
template <int COUNT, int PITCH, int HEIGHT, int WIDTH>
struct Rows {
    static constexpr int LENGTH = PITCH * PER_WORD;
    T values[ceil_div(LENGTH, 32)][COUNT];

    // Starts the loads, from the given corner on. Outside the image lie zeros.
    INLINE void load(const T* image, int top, int left, bool exists = true) {
        UNROLL for (int first = 0; first < LENGTH; first += 32) {
            const int i = first + threadIdx.x % 32, channel = i % PIXEL;
            const int offset = left * C + (PIXEL == C ? i : i / PIXEL * C + channel);
            const bool inside = exists && i < LENGTH && channel < C && within(offset, WIDTH * C);
            const T* from = image + (top * WIDTH * C + offset);
            UNROLL for (int row = 0; row < COUNT; row++)
                values[first / 32][row] = inside && within(top + row, HEIGHT) ? from[row * WIDTH * C] : T{};
        }
    }

    INLINE void store(unsigned* to) const {
        UNROLL for (int first = 0; first < LENGTH; first += 32) {
            const int i = first + threadIdx.x % 32;
            UNROLL for (int row = 0; row < COUNT; row++)
                if (i < LENGTH) reinterpret_cast<T*>(to)[row * LENGTH + i] = rounded(values[first / 32][row]);
        }
    }
};
