// The end of the filters' gradient. SPLITS blocks, along the grid's y, have each summed a share of
// the outputs. The shares are added in a fixed order, where atomics would round differently in each run.

using given::SPLITS;
using given::ADDING_WARPS, given::ADDING_RUN;  // a block of add_up, and the weights of one of its lanes

constexpr int WEIGHTS = K * (C / GROUPS) * R * S;

// `out` is the shares, in float32, or dw itself if there is only one.
template <typename T>
INLINE void write_share(void* out, int weight, float sum) {
    if constexpr (SPLITS == 1) static_cast<T*>(out)[weight] = T(sum);
    else static_cast<float*>(out)[blockIdx.y * WEIGHTS + weight] = sum;
}

// There may be few weights and hundreds of shares. So a block takes 32 runs of weights, and its warps
// divide the shares.
template <typename T>
INLINE void add_up(const float* shares, T* dw) {
    using Run = Vector<float, ADDING_RUN>;
    __shared__ Run of_warps[ADDING_WARPS][32];
    const unsigned warp = threadIdx.x / 32, lane = threadIdx.x % 32, weight = (blockIdx.x * 32 + lane) * ADDING_RUN;
    Run total = {};
    auto add = [&](Run run) { UNROLL for (int i = 0; i < ADDING_RUN; i++) total.at[i] += run.at[i]; };
    wait_for_last_kernel();
#pragma unroll 32
    for (int first = 0; first < SPLITS; first += ADDING_WARPS) {
        Run run = {};
        if (weight < WEIGHTS && first + warp < SPLITS)
            copy_vector<ADDING_RUN>(run.at, shares + (first + warp) * WEIGHTS + weight);
        add(run);
    }
    of_warps[warp][lane] = total;
    __syncthreads();
    if (warp > 0 || weight >= WEIGHTS) return;
    UNROLL for (int other = 1; other < ADDING_WARPS; other++) add(of_warps[other][lane]);
    Vector<T, ADDING_RUN> rounded;
    UNROLL for (int i = 0; i < ADDING_RUN; i++) rounded.at[i] = T(total.at[i]);
    copy_vector<ADDING_RUN>(dw + weight, rounded.at);
}
