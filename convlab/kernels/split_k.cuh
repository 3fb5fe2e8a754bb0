// Lesson 15: split-K. Where there are too few tiles to fill the card, several blocks share each
// tile's sum, and write float32 parts. See split_k.py.

using given::SPLITS;  // the blocks that share one tile, along the grid's y
using given::TEAM;    // the threads that add up one output together: a filter's gradient has hundreds of parts

// The parts are added in a fixed order, where atomics would round differently from run to run.
// The epilogue needs the whole sum, so it is done here. PLANE neighbouring outputs share one of the BIASES.
template <int PLANE, int OUTPUTS = N * K * P * Q, int BIASES = K, typename T>
INLINE void add_parts(const float* parts, const T* bias, const T* residual, T* y) {
    constexpr int RUN = run_length(OUTPUTS), TEAMS = 256 / TEAM;  // in a block
    using Run = Vector<float, RUN>;
    const unsigned member = TEAM == 1 ? 0 : threadIdx.x / TEAMS, first = (blockIdx.x * TEAMS + threadIdx.x % TEAMS) * RUN;
    alignas(16) float total[RUN] = {};
    auto add = [&](Run run) { UNROLL for (int i = 0; i < RUN; i++) total[i] += run.at[i]; };
    wait_for_last_kernel();
#pragma unroll 16
    for (int part = 0; part < SPLITS; part += TEAM) {
        Run run = {};
        if (first < OUTPUTS && part + member < SPLITS) copy_vector<RUN>(run.at, parts + (part + member) * OUTPUTS + first);
        add(run);
    }
    if constexpr (TEAM > 1) {
        __shared__ Run of_threads[256];
        copy_vector<RUN>(of_threads[threadIdx.x].at, total);
        __syncthreads();
        if (member > 0) return;
        UNROLL for (int other = TEAMS; other < 256; other += TEAMS) add(of_threads[threadIdx.x + other]);
    }
    if (first >= OUTPUTS) return;
    UNROLL for (int i = 0; i < RUN; i++)
        if (bias) total[i] += float(bias[(first + i) / PLANE % BIASES]);
    finish<RUN>(total, residual + first);
    alignas(16) T outputs[RUN];
    UNROLL for (int i = 0; i < RUN; i++) outputs[i] = T(total[i]);
    copy_vector<RUN>(y + first, outputs);
}
