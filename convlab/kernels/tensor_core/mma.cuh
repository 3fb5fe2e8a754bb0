// The tensor cores' instruction that every card from the T4 on has. Lesson 20 explains its fragments.

#define FOUR(sums) "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])  // a fragment, as operands of asm

// sums (16 x 8) += a (16 x 16) times b (16 x 8). A T4 takes it in two halves, and has no bfloat16.
INLINE void mma(float (&sums)[4], const unsigned* a, const unsigned* b) {
    if constexpr (BFLOAT) {
        asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
            : FOUR(sums) : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
    } else if constexpr (CAPABILITY >= 80) {
        asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
            : FOUR(sums) : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
    } else {
        UNROLL for (int i = 0; i < 2; i++)
            asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"
                : FOUR(sums) : "r"(a[2 * i]), "r"(a[2 * i + 1]), "r"(b[i]));
    }
}

// Four matrices of 8 rows of 16 bytes, from shared memory into fragments. Each lane names one row.
INLINE void ldmatrix(unsigned* to, const void* row) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3]) : "r"(shared_address(row)));
}

// TF32 is float32 with 10 bits after the point. The tensor cores would cut the rest off, where this rounds.
INLINE unsigned to_tf32(float value) {
    unsigned rounded;
    asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(rounded) : "f"(value));
    return rounded;
}

// sums (16 x 8) += a (16 x 8) times b (8 x 8), from Ampere on. Each register holds one value in place
// of mma's two, so the fragments are the same bytes of the same rows.
INLINE void mma_tf32(float (&sums)[4], const unsigned* a, const unsigned* b) {
    asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
        : FOUR(sums) : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}
