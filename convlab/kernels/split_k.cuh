// Lesson 15: split-K. Where there are too few tiles to fill the card, several blocks share each
// tile's sum, and write float32 parts. See split_k.py.

using given::SPLITS;  // the blocks that share one tile, along the grid's y
using given::TEAM;    // the lanes that add up one output together: a filter's gradient has hundreds of parts

// The parts are added in a fixed order, where atomics would round differently from run to run.
// The epilogue needs the whole sum, so it is done here. PLANE neighbouring outputs share one of the BIASES.
template <int PLANE, int OUTPUTS = N * K * P * Q, int BIASES = K, typename T>
INLINE void add_parts(const float* parts, const T* bias, const T* residual, T* y) {
    constexpr int RUN = run_length(OUTPUTS), TEAMS = 32 / TEAM;  // in a warp
    const unsigned thread = blockIdx.x * blockDim.x + threadIdx.x, member = thread % 32 / TEAMS;
    const unsigned first = (thread / 32 * TEAMS + thread % TEAMS) * RUN;
    const unsigned lanes = TEAM == 1 ? 0 : __ballot_sync(~0u, first < OUTPUTS);
    if (first >= OUTPUTS) return;
    wait_for_last_kernel();
    alignas(16) float total[RUN] = {};
#pragma unroll 16
    for (int part = 0; part < SPLITS; part += TEAM) {
        Vector<float, RUN> values = {};
        if (part + member < SPLITS) copy_vector<RUN>(values.at, parts + (part + member) * OUTPUTS + first);
        UNROLL for (int i = 0; i < RUN; i++) total[i] += values.at[i];
    }
    UNROLL for (int apart = TEAMS; apart < 32; apart *= 2)
        UNROLL for (int i = 0; i < RUN; i++) total[i] += __shfl_xor_sync(lanes, total[i], apart);
    if (member > 0) return;
    UNROLL for (int i = 0; i < RUN; i++)
        if (bias) total[i] += float(bias[(first + i) / PLANE % BIASES]);
    finish<RUN>(total, residual + first);
    alignas(16) T outputs[RUN];
    UNROLL for (int i = 0; i < RUN; i++) outputs[i] = T(total[i]);
    copy_vector<RUN>(y + first, outputs);
}
