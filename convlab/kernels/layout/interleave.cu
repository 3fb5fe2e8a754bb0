// phases (STRIDE_H * STRIDE_W, N, C, rows, columns), at any strides in memory -> y (N, C, H, W) or (N, H, W, C).
//
// The last step of a transposed convolution: pixel (h, w) comes from phase (h % STRIDE_H, w % STRIDE_W).
// A copy for each phase would write a part of every sector. Here a thread gathers a run of y and stores
// it whole, and what its neighbours want of the sectors that it reads waits for them in the L1 cache.

#include "../common.cuh"
using given::N, given::C, given::H, given::W, given::STRIDE_H, given::STRIDE_W, given::CHANNELS_LAST;
using given::PHASE;                                             // the elements from one phase to the next,
using given::IMAGE, given::CHANNEL, given::ROW, given::COLUMN;  // and likewise within a phase
using given::BYTES, given::RUN;                                 // of one element, and the elements in a run

using Element = FloatOrHalf<BYTES == 4>;

KERNEL(256, 1) interleave(const Element* __restrict__ phases, Element* __restrict__ y) {
    const unsigned first = (blockIdx.x * blockDim.x + threadIdx.x) * RUN;
    if (first >= N * C * H * W) return;
    Vector<Element, RUN> run;
    UNROLL for (int i = 0; i < RUN; i++) {
        // Where runs do not straddle lines, only the place in the line differs from one element to the next.
        constexpr int LINE = CHANNELS_LAST ? W * C : W;
        const unsigned line = (LINE % RUN ? first + i : first) / LINE;
        const unsigned at = LINE % RUN ? (first + i) % LINE : first % LINE + i;
        const unsigned h = line % H, w = CHANNELS_LAST ? at / C : at;
        const unsigned n = line / (CHANNELS_LAST ? H : C * H), c = CHANNELS_LAST ? at % C : line / H % C;
        const unsigned phase = h % STRIDE_H * STRIDE_W + w % STRIDE_W;
        run.at[i] = phases[phase * PHASE + n * IMAGE + c * CHANNEL + h / STRIDE_H * ROW + w / STRIDE_W * COLUMN];
    }
    copy_vector<RUN>(y + first, run.at);
}
