// The instructions that Hopper added for matrix products. They start work, and the thread goes on.

// A barrier in shared memory, which counts threads and bytes. Each time that all have come, it starts a
// new round. It remembers only whether the round is even or odd.
struct Barrier {
    unsigned long long state;

    INLINE void expect_threads(int count) {
        asm volatile("mbarrier.init.shared.b64 [%0], %1;" :: "r"(shared_address(this)), "r"(count));
    }
    INLINE void arrive() {
        asm volatile("mbarrier.arrive.shared.b64 _, [%0];" :: "r"(shared_address(this)) : "memory");
    }
    INLINE void arrive_and_expect(int bytes) {
        asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;"
                     :: "r"(shared_address(this)), "r"(bytes) : "memory");
    }
    INLINE void wait_for(unsigned round) {  // round -1 is over from the start
        asm volatile("{.reg .pred over; again: mbarrier.try_wait.parity.shared.b64 over, [%0], %1; @!over bra again;}"
                     :: "r"(shared_address(this)), "r"(round % 2) : "memory");
    }
};

// TMA reaches shared memory by a path of its own, so it must be told of new barriers.
INLINE void show_barriers_to_tma() { asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory"); }

// The tensor memory accelerator (TMA) copies a whole box of an array when one thread asks, and counts its
// bytes on a barrier. It does the index arithmetic, swizzles the rows, and takes all that lies outside the
// array as zeros. The host describes the array and the box in a map: see gpu/tensor_maps.py.
struct alignas(64) TensorMap {
    unsigned long long opaque[16];

    INLINE void prefetch() const { asm volatile("prefetch.tensormap [%0];" :: "l"(this)); }

#define TMA(mode) "cp.async.bulk.tensor." mode ".shared::cluster.global.mbarrier::complete_tx::bytes [%0], "
#define TMA_OPERANDS "r"(shared_address(to)), "l"(this), "r"(shared_address(&landed))

    INLINE void load(void* to, Barrier& landed, int inner, int middle, int outer) const {
        asm volatile(TMA("3d") "[%1, {%3, %4, %5}], [%2];" :: TMA_OPERANDS, "r"(inner), "r"(middle), "r"(outer) : "memory");
    }

    // Its im2col mode walks from one window's corner to the next, across rows and images, and copies
    // the pixel that lies (down, right) from each.
    INLINE void gather(void* to, Barrier& landed, int channel, int left, int top, int image,
                       unsigned short right, unsigned short down) const {
        asm volatile(TMA("4d.im2col") "[%1, {%3, %4, %5, %6}], [%2], {%7, %8};"
                     :: TMA_OPERANDS, "r"(channel), "r"(left), "r"(top), "r"(image), "h"(right), "h"(down) : "memory");
    }
};

// True in one lane of a warp. Unlike a test of threadIdx, it tells the compiler that there is only one.
INLINE bool is_elected() {
    int elected;
    asm volatile("{.reg .pred p; elect.sync _|p, ~0; selp.b32 %0, 1, 0, p;}" : "=r"(elected));
    return elected;
}

// Like __syncthreads, whose barrier is number 0, but for some of a block's warps.
template <int THREADS>
INLINE void sync_some(int barrier) { asm volatile("bar.sync %0, %1;" :: "r"(barrier), "n"(THREADS) : "memory"); }

// How wgmma is told of a matrix, in units of 16 bytes: its address, the distance between boxes of 64
// rows and between runs of 8 rows, and last the swizzle, which goes with the length of a row.
template <unsigned long long ROW_BYTES>
INLINE unsigned long long descriptor(const void* matrix) {
    constexpr auto SWIZZLE = ROW_BYTES == 128 ? 1ULL : ROW_BYTES == 64 ? 2 : 3;
    return (shared_address(matrix) & 0x3FFFF) / 16 | (64 * ROW_BYTES / 16) << 16 | (8 * ROW_BYTES / 16) << 32 | SWIZZLE << 62;
}

// A warpgroup starts sums += a times b, for 64 rows and 32 bytes of depth. It reads both from shared memory
// by itself. The instruction names every register of the sums, so hopper_gemm.py writes the WGMMA_ macros.
template <int FRAGMENTS>
INLINE void wgmma(float (&sums)[FRAGMENTS][4], unsigned long long a, unsigned long long b) {
#define WGMMA(types, transposed) \
    asm volatile("wgmma.mma_async.sync.aligned." WGMMA_SIZES types WGMMA_OPERANDS ", 1, 1, 1" transposed ";" \
                 : WGMMA_SUMS(sums) : "l"(a), "l"(b))
    if constexpr (TF32) WGMMA("k8.f32.tf32.tf32", "");
    else if constexpr (BFLOAT) WGMMA("k16.f32.bf16.bf16", WGMMA_TRANSPOSED);
    else WGMMA("k16.f32.f16.f16", WGMMA_TRANSPOSED);
}

// Like cp.async, they are waited for in groups.
INLINE void open_wgmmas() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
INLINE void commit_wgmmas() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }
template <int UNFINISHED>
INLINE void wait_for_wgmmas() { asm volatile("wgmma.wait_group.sync.aligned %0;" :: "n"(UNFINISHED) : "memory"); }

// Four 8 x 8 matrices of 16-bit values, to and from shared memory, transposed on the way. Each lane
// holds two values of each matrix, and names one of the 32 rows in memory.
INLINE void store_transposed(void* row, const unsigned (&from)[4]) {
    asm volatile("stmatrix.sync.aligned.m8n8.x4.trans.shared.b16 [%0], {%1, %2, %3, %4};"
                 :: "r"(shared_address(row)), "r"(from[0]), "r"(from[1]), "r"(from[2]), "r"(from[3]) : "memory");
}
INLINE void load_transposed(unsigned (&to)[4], const void* row) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3]) : "r"(shared_address(row)) : "memory");
}
