// A strip is the OWN_ROWS x OWN_COLUMNS outputs of one thread. The loops over it are unrolled, so the
// compiler works out which input meets which output through which tap, and leaves only the products.

using given::OWN_ROWS, given::OWN_COLUMNS;

constexpr int STRIPS_DOWN = ceil_div(P, OWN_ROWS), STRIPS_ACROSS = ceil_div(Q, OWN_COLUMNS);

// One axis of a strip of OWN outputs. In a convolution, output * STRIDE + tap * DILATION - PADDING = input.
//
// TRANSPOSED, for the input's gradient, input and output change places in that equation. OWN is then a
// multiple of STRIDE, so that every strip has the same pattern of taps.
template <int OWN, int TAPS, int STRIDE, int DILATION, int PADDING, bool TRANSPOSED = false>
struct Axis {
    static constexpr int REACH = (TAPS - 1) * DILATION;
    static constexpr int FIRST = TRANSPOSED ? (PADDING - REACH) / STRIDE : -PADDING;  // the first strip's first input
    static constexpr int NEXT = TRANSPOSED ? OWN / STRIDE : OWN * STRIDE;             // from there to the next strip's
    static constexpr int STEP = OWN == 1 ? DILATION : 1;                              // between the inputs that it uses

    // From here on, inputs and outputs are counted from the strip's first.
    static __host__ __device__ constexpr int last_input(int output) {
        return TRANSPOSED ? (output + PADDING) / STRIDE - FIRST : output * STRIDE + REACH;
    }

    // The input that an output meets through this tap, or -1 if there is none.
    static __host__ __device__ constexpr int input(int output, int tap) {
        if (!TRANSPOSED) return output * STRIDE + tap * DILATION;
        const int distance = output + PADDING - tap * DILATION;
        return distance % STRIDE == 0 ? distance / STRIDE - FIRST : -1;
    }

    // The tap that joins the two, or -1 if none does.
    static __host__ __device__ constexpr int tap(int input, int output) {
        const int distance = TRANSPOSED ? output + PADDING - (FIRST + input) * STRIDE : input - output * STRIDE;
        return distance >= 0 && distance % DILATION == 0 && distance / DILATION < TAPS ? distance / DILATION : -1;
    }
};

// Whether output (i, j) of the strip that starts at (p, q) lies inside the result.
INLINE bool exists(int p, int q, int i, int j) {
    return (P % OWN_ROWS == 0 || p + i < P) && (Q % OWN_COLUMNS == 0 || q + j < Q);
}
