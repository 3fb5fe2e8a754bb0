// The few tools that the CUDA C++ kernels share.
//
// A file is compiled for one shape. The Python beside it plans the launch, and puts its sizes into
// the namespace `given`. A file declares each one that it takes with `using given::NAME;`.

using given::CAPABILITY;  // the card's compute capability: 75 for a T4, 90 for an H100
using given::BFLOAT;      // 1 if the 16-bit arrays hold bfloat16, and 0 for float16

#define KERNEL(threads, blocks_per_multiprocessor) \
    extern "C" __global__ __launch_bounds__(threads, blocks_per_multiprocessor) void
#define INLINE __device__ __forceinline__
#define UNROLL _Pragma("unroll")

__host__ __device__ constexpr int ceil_div(int total, int size) { return (total + size - 1) / size; }

// The longest run of 4, 2 or 1 that divides `count`.
__host__ __device__ constexpr int run_length(int count) {
    return count % 4 == 0 ? 4 : count % 2 == 0 ? 2 : 1;
}

// 0 <= index < size in one comparison: as unsigned, a negative index is huge.
INLINE bool within(int index, int size) { return unsigned(index) < unsigned(size); }

// A float16 or a bfloat16, which is the upper half of a float32. Only the tensor cores do arithmetic on it.
struct Half {
    unsigned short bits;
    Half() = default;
    INLINE explicit Half(float value) {
        if constexpr (!BFLOAT) {
            asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
        } else if constexpr (CAPABILITY >= 80) {
            asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
        } else {  // the same by hand: to the nearest, and a tie to the even one
            const unsigned word = __float_as_uint(value);
            bits = value != value ? 0x7fff : (word + 0x7fff + (word >> 16 & 1)) >> 16;
        }
    }
    INLINE explicit operator float() const {
        if constexpr (BFLOAT) return __uint_as_float(unsigned(bits) << 16);
        float value;
        asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
        return value;
    }
};

template <bool IS_FLOAT> struct Number { using Type = Half; };
template <> struct Number<true> { using Type = float; };
template <bool IS_FLOAT> using FloatOrHalf = typename Number<IS_FLOAT>::Type;

// Two neighbours as floats, or zeros. They travel as one word, or each would take a register of its own.
INLINE void load_run(float* to, const Half* from, bool inside = true) {
    const unsigned pair = inside ? *reinterpret_cast<const unsigned*>(from) : 0;
    if constexpr (BFLOAT)
        to[0] = __uint_as_float(pair << 16), to[1] = __uint_as_float(pair & 0xffff0000);
    else
        asm("{.reg .b16 low, high; mov.b32 {low, high}, %2; cvt.f32.f16 %0, low; cvt.f32.f16 %1, high;}"
            : "=f"(to[0]), "=f"(to[1]) : "r"(pair));
}

// LENGTH neighbouring values, which move with one load or store.
template <typename T, int LENGTH>
struct alignas(sizeof(T) * LENGTH) Vector {
    T at[LENGTH];
};

template <int LENGTH, typename T>
INLINE void copy_vector(T* to, const T* from) {
    *reinterpret_cast<Vector<T, LENGTH>*>(to) = *reinterpret_cast<const Vector<T, LENGTH>*>(from);
}

INLINE unsigned shared_address(const void* pointer) { return __cvta_generic_to_shared(pointer); }

// Starts a copy from global to shared memory, or of zeros where `inside` is false. It passes through
// no register, and the thread goes on at once. Before Ampere it is an ordinary load and store.
template <int BYTES>
INLINE void start_copy(void* to, const void* from, bool inside = true) {
    if constexpr (CAPABILITY < 80) {
        using Words = Vector<int, BYTES / 4>;
        *static_cast<Words*>(to) = inside ? *static_cast<const Words*>(from) : Words{};
    } else if constexpr (BYTES < 16) {
        asm volatile("{.reg .pred skip; setp.eq.s32 skip, %3, 0;"
                     " cp.async.ca.shared.global [%0], [%1], %2, skip;}"
                     :: "r"(shared_address(to)), "l"(from), "n"(BYTES), "r"(int(inside)));
    } else {  // only 16-byte copies can go round the L1 cache
        asm volatile("{.reg .pred skip; setp.eq.s32 skip, %2, 0;"
                     " cp.async.cg.shared.global [%0], [%1], 16, skip;}"
                     :: "r"(shared_address(to)), "l"(from), "r"(int(inside)));
    }
}

// Closes a group: the copies that this thread has started since the last one.
INLINE void commit_group() {
    if constexpr (CAPABILITY >= 80) asm volatile("cp.async.commit_group;");
}

// Waits for all of this thread's groups but the newest UNFINISHED.
template <int UNFINISHED>
INLINE void wait_group() {
    if constexpr (CAPABILITY >= 80) asm volatile("cp.async.wait_group %0;" :: "n"(UNFINISHED) : "memory");
}

// Programmatic dependent launch, from Hopper on: a job's next kernel is started while the last one
// is still ending, which hides most of the gap between them. It waits here for that one's results.
// (Started earlier still, with launch_dependents, its blocks spread unevenly, and it is slower.)
INLINE void wait_for_last_kernel() {
    if constexpr (CAPABILITY >= 90) asm volatile("griddepcontrol.wait;" ::: "memory");
}
