// A copy into shared memory moves a whole run of channels. Where an operand has some other number, these
// kernels first fill them up with zeros. See padding.py.

using given::TF32;         // 1 if the arrays are float32, which the tensor cores take as TF32
using given::COPY_RUN;     // the channels that one copy moves
using given::FIRST_ROWS, given::FIRST_CHANNELS, given::SECOND_ROWS, given::SECOND_CHANNELS;  // the two operands

using Value = FloatOrHalf<TF32>;

__device__ constexpr int padded(int channels) { return ceil_div(channels, COPY_RUN) * COPY_RUN; }

template <int ROWS, int CHANNELS>
INLINE void pad_channels(const Value* __restrict__ from, Value* __restrict__ to) {
    wait_for_last_kernel();  // so that to wait for this kernel is to wait for both
    const unsigned first = (blockIdx.x * blockDim.x + threadIdx.x) * COPY_RUN;
    const int row = first / padded(CHANNELS), c = first % padded(CHANNELS);
    if (row >= ROWS) return;
    alignas(16) Value run[COPY_RUN];
    UNROLL for (int i = 0; i < COPY_RUN; i++) run[i] = c + i < CHANNELS ? from[row * CHANNELS + c + i] : Value{};
    copy_vector<COPY_RUN>(to + first, run);
}
KERNEL(256, 1) pad_first(const Value* from, Value* to) { pad_channels<FIRST_ROWS, FIRST_CHANNELS>(from, to); }
KERNEL(256, 1) pad_second(const Value* from, Value* to) { pad_channels<SECOND_ROWS, SECOND_CHANNELS>(from, to); }
