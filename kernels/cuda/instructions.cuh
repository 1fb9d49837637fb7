// These functions wrap the PTX instructions that the kernels use, for sm_80 and later. kernels/host emulates them.
#pragma once

// Rounds two floats to bf16, the first into the low half.
__device__ inline u32 pack(float low, float high) {
    u32 pair;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    return pair;
}

__device__ inline float from_f16(unsigned short bits) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
}

// Starts copying 16 bytes to shared memory. If `wanted` is false, it writes zeros instead.
__device__ inline void copy_async(void* shared, const void* global, bool wanted) {
    u32 to = __cvta_generic_to_shared(shared);
    asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;"
                 :: "r"(to), "l"(global), "r"(wanted ? 16 : 0) : "memory");
}

// Waits for this thread's copies.
__device__ inline void await_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }

// Closes the group of copies that this thread has started since the last one.
__device__ inline void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

// Waits until at most the latest PENDING groups of this thread's copies are unfinished.
template <u32 PENDING>
__device__ inline void await_groups() {
    asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
}

// Loads four 8 × 8 matrices. Lane 8m + r points at row r of matrix m.
template <bool TRANSPOSED>
__device__ inline void load_matrices(u32 (&to)[4], const void* row) {
    u32 from = __cvta_generic_to_shared(row);
    if (TRANSPOSED) {
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3]) : "r"(from) : "memory");
    } else {
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3]) : "r"(from) : "memory");
    }
}

// Computes c[16 × 8] += a[16 × 16] · b[16 × 8] on the tensor cores.
__device__ inline void multiply(float (&c)[4], const u32 (&a)[4], u32 b0, u32 b1) {
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
                 "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                 : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}
