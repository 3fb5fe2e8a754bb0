// x (PLANES, H, W, C) -> y (PLANES, P, Q, C): the largest of each 3 x 3 window, at stride 2.
//
// In NHWC a plane is an image. In NCHW it is one channel, and C is 1. A thread takes RUN neighbouring
// channels of one output, as one vector.

#include "common.cuh"
using given::PLANES, given::H, given::W, given::C;
using given::BYTES, given::RUN;  // 2 for a Half or 4 for float32, and a vector's length

using T = FloatOrHalf<BYTES == 4>;
constexpr int P = ceil_div(H, 2), Q = ceil_div(W, 2);

KERNEL(256, 1) max_pool(const T* __restrict__ x, T* __restrict__ y) {
    const unsigned first = (blockIdx.x * blockDim.x + threadIdx.x) * RUN;
    if (first >= PLANES * P * Q * C) return;
    const int plane = first / (P * Q * C), p = first / (Q * C) % P, q = first / C % Q;
    x += plane * H * W * C + first % C;
    Vector<T, RUN> largest, values;
    UNROLL for (int tap = 0; tap < 9; tap++) {
        // Past the edge the nearest pixel is read again, which changes no maximum.
        const int row = min(max(2 * p + tap / 3 - 1, 0), H - 1), column = min(max(2 * q + tap % 3 - 1, 0), W - 1);
        copy_vector<RUN>(values.at, x + (row * W + column) * C);
        UNROLL for (int i = 0; i < RUN; i++) {
            const float value = float(values.at[i]);
            if (tap == 0 || value > float(largest.at[i]) || value != value) largest.at[i] = values.at[i];
        }
    }
    copy_vector<RUN>(y + first, largest.at);
}
