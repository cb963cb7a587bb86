// Every machine instruction that the kernels name. The tests' emulator replaces this file alone.

__device__ inline unsigned char* shared_memory() {
  extern __shared__ __align__(1024) unsigned char bytes[];
  return bytes;
}

// Lets the next kernel's blocks start, as far as their own `await_inputs`.
__device__ inline void release_dependents() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// Waits for the kernel before this one. Until then a thread may read only weights, and may write
// no global memory. Every thread must call it: that is what orders a kernel after all earlier ones.
// Pointers are never `__restrict__`, which would let the compiler move a load above this.
__device__ inline void await_inputs() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

__device__ inline unsigned shared_address(const void* pointer) {
  return (unsigned)__cvta_generic_to_shared(pointer);
}

// Starts to copy 16 bytes to shared memory, or to write 16 zeros there.
__device__ inline void copy_async(void* to, const void* from, bool inside) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
               :: "r"(shared_address(to)), "l"(from), "r"(inside ? 16 : 0) : "memory");
}

// Closes a group of this thread's copies.
__device__ inline void commit_copies() {
  asm volatile("cp.async.commit_group;" ::: "memory");
}

// Waits until at most the newest PENDING of this thread's groups are unfinished.
template <int PENDING>
__device__ inline void await_copies() {
  asm volatile("cp.async.wait_group %0;" :: "n"(PENDING) : "memory");
}

// Lanes 8i to 8i + 7 each name a 16-byte row of matrix i. A lane receives word lane % 4 of row
// lane / 4 of each matrix.
__device__ inline void load_matrices(unsigned (&to)[4], const void* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
               : "r"(shared_address(row)) : "memory");
}

__device__ inline void load_matrices_transposed(unsigned (&to)[4], const void* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
               : "r"(shared_address(row)) : "memory");
}

#define MMA(form, sums, a0, a1, a2, a3, b0, b1)                                   \
  asm volatile("mma.sync.aligned." form                                           \
               " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
               : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])       \
               : "r"(a0), "r"(a1), "r"(a2), "r"(a3), "r"(b0), "r"(b1))

// sums[16, 8] += a[16, 32 bytes] x b[8, 32 bytes]. A lane holds columns 2 (lane % 4) and the next,
// of row lane / 4 in sums[0..1], and of the row 8 below in sums[2..3].
__device__ inline void mma_bf16(float (&sums)[4], const unsigned (&a)[4], unsigned b0,
                                unsigned b1) {
  MMA("m16n8k16.row.col.f32.bf16.bf16.f32", sums, a[0], a[1], a[2], a[3], b0, b1);
}

__device__ inline void mma_e4m3(float (&sums)[4], const unsigned (&a)[4], unsigned b0,
                                unsigned b1) {
#if __CUDA_ARCH__ >= 900 && __CUDA_ARCH__ < 1200
  // These chips have no FP8 form of mma.sync. The assembler would widen to fp16 too, but it would
  // also add each result to the sums in a separate step.
#pragma unroll
  for (int shift = 0; shift < 32; shift += 16) {
    const auto widen = [=](unsigned four) {
      unsigned pair;
      asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(pair) : "h"((unsigned short)(four >> shift)));
      return pair;
    };
    MMA("m16n8k16.row.col.f32.f16.f16.f32", sums, widen(a[0]), widen(a[1]), widen(a[2]),
        widen(a[3]), widen(b0), widen(b1));
  }
#else
  MMA("m16n8k32.row.col.f32.e4m3.e4m3.f32", sums, a[0], a[1], a[2], a[3], b0, b1);
#endif
}

__device__ inline unsigned pack_bf16(float low, float high) {
  unsigned pair;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}

// Saturates at 448.
__device__ inline unsigned short pack_e4m3(float low, float high) {
  unsigned short pair;
  asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(high), "f"(low));
  return pair;
}

__device__ inline float power_of_two(float exponent) {
  float power;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(exponent));
  return power;
}

__device__ inline float reciprocal(float value) {
  float inverse;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(inverse) : "f"(value));
  return inverse;
}
