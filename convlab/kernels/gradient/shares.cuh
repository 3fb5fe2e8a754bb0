// The end of the filters' gradient, whose type is T. SPLITS blocks, along the grid's y, have each summed a
// share of the outputs. That is split-K, with no bias or residual.

#include "../epilogue.cuh"
#include "../split_k.cuh"

constexpr int WEIGHTS = K * (C / GROUPS) * R * S;

// `out` is the shares, in float32, or dw itself if there is only one.
INLINE void write_share(void* out, int weight, float sum) {
    if constexpr (SPLITS == 1) static_cast<T*>(out)[weight] = T(sum);
    else static_cast<float*>(out)[blockIdx.y * WEIGHTS + weight] = sum;
}

KERNEL(256, 1) add_splits(const float* shares, const T*, const T*, T* dw) { add_parts<1, WEIGHTS, K, T>(shares, nullptr, nullptr, dw); }
