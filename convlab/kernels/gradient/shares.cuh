// The end of the filters' gradient. SPLITS blocks, along the grid's y, have each summed a share of
// the outputs. The shares are added in a fixed order, where atomics would round differently in each run.

using given::SPLITS;

constexpr int WEIGHTS = K * (C / GROUPS) * R * S;

// `out` is the shares, in float32, or dw itself if there is only one.
template <typename T>
INLINE void write_share(void* out, int weight, float sum) {
    if constexpr (SPLITS == 1) static_cast<T*>(out)[weight] = T(sum);
    else static_cast<float*>(out)[blockIdx.y * WEIGHTS + weight] = sum;
}

// There may be few weights and hundreds of shares. So a block takes 32 weights, and its warps divide the shares.
constexpr int ADDING_WARPS = 16;

template <typename T>
INLINE void add_up(const float* shares, T* dw) {
    __shared__ float of_warps[ADDING_WARPS][32];
    const unsigned warp = threadIdx.x / 32, lane = threadIdx.x % 32, weight = blockIdx.x * 32 + lane;
    wait_for_last_kernel();
    float total = 0;
#pragma unroll 32
    for (int first = 0; first < SPLITS; first += ADDING_WARPS)
        total += weight < WEIGHTS && first + warp < SPLITS ? shares[(first + warp) * WEIGHTS + weight] : 0;
    of_warps[warp][lane] = total;
    __syncthreads();
    if (warp > 0 || weight >= WEIGHTS) return;
    UNROLL for (int other = 1; other < ADDING_WARPS; other++) total += of_warps[other][lane];
    dw[weight] = T(total);
}
