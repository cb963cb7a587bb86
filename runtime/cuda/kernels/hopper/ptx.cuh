// The instructions that only sm_90a has, or that only its kernels use. The emulator replaces these too.
//
// A team is four warps that multiply together: a warpgroup, in NVIDIA's terms.

#if __CUDA_ARCH__ == 900

// A tensor map, which the driver fills in.
struct alignas(128) TileMap { unsigned long long opaque[16]; };
// Completes a phase when all its arrivals, and all the bytes that they announced, have come.
struct Barrier { unsigned long long opaque; };

// True in one lane of a warp. The compiler then knows that the lane is alone.
__device__ inline bool is_elected() {
  unsigned elected;
  asm volatile("{ .reg .pred chosen; elect.sync _|chosen, 0xffffffff; selp.b32 %0, 1, 0, chosen; }"
               : "=r"(elected));
  return elected;
}

__device__ inline void open_barrier(Barrier* barrier, int arrivals) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;"
               :: "r"(shared_address(barrier)), "r"(arrivals) : "memory");
}

// Every thread of a cluster of BLOCKS calls this between opening barriers and using them.
template <int BLOCKS>
__device__ inline void publish_barriers() {
  asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
  __syncthreads();
  if (BLOCKS > 1) asm volatile("barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::: "memory");
}

__device__ inline void arrive(Barrier* barrier) {
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" :: "r"(shared_address(barrier)) : "memory");
}

// At the same barrier of one of the cluster's blocks.
__device__ inline void arrive_at(Barrier* barrier, int block) {
  asm volatile("{ .reg .b32 there; mapa.shared::cluster.u32 there, %0, %1;"
               "  mbarrier.arrive.shared::cluster.b64 _, [there]; }"
               :: "r"(shared_address(barrier)), "r"(block) : "memory");
}

__device__ inline void arrive_announcing(Barrier* barrier, int bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;"
               :: "r"(shared_address(barrier)), "r"(bytes) : "memory");
}

// Phases count from zero. Only the current one and the one before can be told apart.
__device__ inline void await_phase(Barrier* barrier, int phase) {
  asm volatile("{ .reg .pred done; again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;"
               "  @!done bra again; }"
               :: "r"(shared_address(barrier)), "r"(phase & 1) : "memory");
}

__device__ inline void prefetch_map(const TileMap& map) {
  asm volatile("prefetch.tensormap [%0];" :: "l"(&map) : "memory");
}

// Starts to copy the tile at these places on the map's first, second and last axes. It becomes
// lines of 128 bytes, whose 16-byte pieces are shuffled by the line's number modulo 8. What lies
// outside the array is zeros. Unless `blocks` is zero, it goes to those of the cluster whose bits are set.
// `once` says that the cache need not keep it.
__device__ inline void copy_tile(void* to, const TileMap& map, int byte, int row, int outer,
                                 Barrier* barrier, unsigned short blocks = 0, bool once = false) {
  unsigned long long policy;
  if (once) asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(policy));
  else asm("createpolicy.fractional.L2::evict_normal.b64 %0;" : "=l"(policy));
#define COPY_TILE(form, operands)                                                             \
  asm volatile("cp.async.bulk.tensor.5d.shared::cluster.global.mbarrier::complete_tx::bytes"  \
               form ".L2::cache_hint [%0], [%1, {%2, %3, 0, 0, %4}], [%5], " operands ";"     \
               :: "r"(shared_address(to)), "l"(&map), "r"(byte), "r"(row), "r"(outer),        \
                  "r"(shared_address(barrier)), "h"(blocks), "l"(policy) : "memory")
  if (blocks) COPY_TILE(".multicast::cluster", "%6, %7");
  else COPY_TILE("", "%7");
}

// Both the address and the length are multiples of 16.
__device__ inline void prefetch_bytes(const void* from, int bytes) {
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" :: "l"(from), "r"(bytes) : "memory");
}

// A whole team gives registers back, or waits for those that another has given.
template <int COUNT>
__device__ inline void shrink_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" :: "n"(COUNT));
}

template <int COUNT>
__device__ inline void grow_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" :: "n"(COUNT));
}

// Names lines as `copy_tile` leaves them. Adding 1 moves it on by 16 bytes. `panel_bytes` is for a
// transposed operand: the distance from one tile of 64 columns to the next.
__device__ inline unsigned long long operand(const void* lines, int panel_bytes = 16) {
  const unsigned low = shared_address(lines) % (1 << 18) / 16 | panel_bytes / 16 << 16;
  return 1ull << 62 | 1024ull / 16 << 32 | low;
}

// Comes between any other use of a register and a team's product that uses it.
__device__ inline void begin_products() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }

// Closes a group of the team's products.
__device__ inline void commit_products() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

// Waits until at most the newest PENDING groups are unfinished.
template <int PENDING>
__device__ inline void await_products() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" :: "n"(PENDING) : "memory");
}

// The compiler takes a product to be done when it is issued. This keeps it from moving a use of the
// sums to the other side of a wait.
template <int N>
__device__ inline void pin(float (&sums)[N][4]) {
#pragma unroll
  for (int i = 0; i < 4 * N; i++) asm volatile("" : "+f"(sums[i / 4][i % 4]) :: "memory");
}

// An instruction lists its sums one by one.
#define NAMES_32 "%0, %1, %2, %3, %4, %5, %6, %7, " \
  "%8, %9, %10, %11, %12, %13, %14, %15"
#define NAMES_64 NAMES_32 ", %16, %17, %18, %19, %20, %21, %22, %23, " \
  "%24, %25, %26, %27, %28, %29, %30, %31"
#define NAMES_96 NAMES_64 ", %32, %33, %34, %35, %36, %37, %38, %39, " \
  "%40, %41, %42, %43, %44, %45, %46, %47"
#define NAMES_128 NAMES_96 ", %48, %49, %50, %51, %52, %53, %54, %55, " \
  "%56, %57, %58, %59, %60, %61, %62, %63"
#define NAMES_160 NAMES_128 ", %64, %65, %66, %67, %68, %69, %70, %71, " \
  "%72, %73, %74, %75, %76, %77, %78, %79"
#define NAMES_192 NAMES_160 ", %80, %81, %82, %83, %84, %85, %86, %87, " \
  "%88, %89, %90, %91, %92, %93, %94, %95"
#define NAMES_224 NAMES_192 ", %96, %97, %98, %99, %100, %101, %102, %103, " \
  "%104, %105, %106, %107, %108, %109, %110, %111"
#define NAMES_256 NAMES_224 ", %112, %113, %114, %115, %116, %117, %118, %119, " \
  "%120, %121, %122, %123, %124, %125, %126, %127"
#define FOUR(j) "+f"(sums[j][0]), "+f"(sums[j][1]), "+f"(sums[j][2]), "+f"(sums[j][3])
#define SIXTEEN(j) FOUR(j), FOUR(j + 1), FOUR(j + 2), FOUR(j + 3)
#define SUMS_32 SIXTEEN(0)
#define SUMS_64 SUMS_32, SIXTEEN(4)
#define SUMS_96 SUMS_64, SIXTEEN(8)
#define SUMS_128 SUMS_96, SIXTEEN(12)
#define SUMS_160 SUMS_128, SIXTEEN(16)
#define SUMS_192 SUMS_160, SIXTEEN(20)
#define SUMS_224 SUMS_192, SIXTEEN(24)
#define SUMS_256 SUMS_224, SIXTEEN(28)

#define WGMMA(N, form, operands, adding, flags, ...)                                       \
  asm volatile("{ .reg .pred adding; setp.ne.b32 adding, " adding ", 0;"                   \
               "  wgmma.mma_async.sync.aligned.m64n" #N form " {" NAMES_##N "}, " operands \
               ", adding, 1, 1" flags "; }" : SUMS_##N : __VA_ARGS__ : "memory")
#define TEAM_MMA(N, operands, flag)                                                             \
  if constexpr (8 * EIGHTS == N && BYTES == 2) {                                                \
    WGMMA(N, "k16.f32.bf16.bf16", operands, flag, ", 0, 0", "l"(a), "l"(b), "r"((int)adding));  \
  } else if constexpr (8 * EIGHTS == N) {                                                       \
    WGMMA(N, "k32.f32.e4m3.e4m3", operands, flag, "", "l"(a), "l"(b), "r"((int)adding));        \
  }

// Starts sums[64, 8 EIGHTS] = a[64, 32 bytes] x b[8 EIGHTS, 32 bytes], plus the sums if `adding`.
// Each warp has 16 of the rows, and holds every eight columns as `mma_bf16` does.
template <int BYTES, int EIGHTS>
__device__ inline void team_mma(float (&sums)[EIGHTS][4], unsigned long long a,
                                unsigned long long b, bool adding) {
  static_assert(EIGHTS % 4 == 0 && EIGHTS <= 32);
  TEAM_MMA(32, "%16, %17", "%18")
  TEAM_MMA(64, "%32, %33", "%34")
  TEAM_MMA(96, "%48, %49", "%50")
  TEAM_MMA(128, "%64, %65", "%66")
  TEAM_MMA(160, "%80, %81", "%82")
  TEAM_MMA(192, "%96, %97", "%98")
  TEAM_MMA(224, "%112, %113", "%114")
  TEAM_MMA(256, "%128, %129", "%130")
}

// The same in bf16, where `a` is in registers as for `mma_bf16`, and b is [16, 256].
__device__ inline void team_mma_transposed(float (&sums)[32][4], const unsigned (&a)[4],
                                           unsigned long long b, bool adding) {
  WGMMA(256, "k16.f32.bf16.bf16", "{%128, %129, %130, %131}, %132", "%133", ", 1", "r"(a[0]),
        "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b), "r"((int)adding));
}

#endif
