// Stands in for ptx.cuh and CUDA's built-ins, so that a host compiler can run the kernels' source.
//
// Threads are fibers. A warp runs alone until it meets a barrier, so a missing barrier shows.
// Shared memory starts as NaN, and so does a copy's destination until the copy has been awaited.
// Register layouts follow the PTX manual, and agree with CUTLASS's mma and copy traits.

#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

#include <vector>

#define __device__
#define __global__
#define __launch_bounds__(...)
#define __maxnreg__(...)
#define __grid_constant__

struct Index { unsigned x, y, z; };
static Index threadIdx, blockIdx, blockDim, gridDim;

namespace emulator {

enum State { READY, AT_WARP, AT_BARRIER, POLLING, DONE };
constexpr int STACK = 64 << 10, MOST_COPIES = 256, MOST_FIBERS = 2048;

struct Copy { void* to; const void* from; int group; };
struct Fiber {
  void* context[5];
  State state;
  bool started, awaited;
  // What it brings to a warp-wide instruction.
  void* operands;
  int groups, copy_count;
  Copy copies[MOST_COPIES];
};

static Fiber fibers[MOST_FIBERS];
static void* scheduler[5];
static void (*body)();
static const char* fault;
// The blocks of a cluster run together. These are their memories, the first's index and the running fiber.
static unsigned char* const* shared;
static unsigned cluster, first_block, current;
// Counts what might end another fiber's polling.
static unsigned long events;
// Hopper's copies and products that nobody has awaited yet.
static int in_flight;

inline Fiber& self() { return fibers[current]; }
inline unsigned rank() { return current / blockDim.x; }

// swapcontext makes a system call, and there are millions of switches.
[[gnu::noipa]] static void jump(void** to) { __builtin_longjmp(to, 1); }
[[gnu::noipa]] static void pause(State state) {
  self().state = state;
  if (!__builtin_setjmp(self().context)) jump(scheduler);
}

static void fail(const char* why) {
  fault = why;
  pause(DONE);
}

static void fiber_main() {
  for (;;) {
    body();
    if (!self().awaited) fail("a thread ended without await_inputs");
    if (self().copy_count) fail("a thread ended with copies in flight");
    pause(DONE);
  }
}

[[gnu::noipa]] static void resume(unsigned fiber) {
  static char* stacks = (char*)malloc(MOST_FIBERS * STACK);
  static ucontext_t start;
  current = fiber, threadIdx.x = fiber % blockDim.x, blockIdx.x = first_block + rank();
  if (__builtin_setjmp(scheduler)) return;
  if (self().started) jump(self().context);
  self().started = true;
  getcontext(&start);
  start.uc_stack = {stacks + current * STACK, 0, STACK};
  makecontext(&start, fiber_main, 0);
  setcontext(&start);
}

// `__syncthreads` waits for the whole cluster, which is only the block unless it is Hopper's product.
static void run_cluster(bool backwards) {
  const unsigned threads = cluster * blockDim.x, warps = threads / 32;
  for (unsigned t = 0; t < threads; t++) {
    fibers[t].state = READY;
    fibers[t].awaited = fibers[t].groups = fibers[t].copy_count = 0;
  }
  for (unsigned done = 0; done < threads && !fault;) {
    const unsigned long earlier_events = events;
    for (unsigned turn = 0; turn < warps; turn++) {
      const unsigned first = 32 * (backwards ? warps - 1 - turn : turn);
      for (unsigned lane = 0, idle = 0; idle < 32 && !fault; lane = (lane + 1) % 32) {
        idle = fibers[first + lane].state == READY ? (resume(first + lane), 0) : idle + 1;
      }
    }
    unsigned counts[DONE + 1] = {};
    for (unsigned t = 0; t < threads; t++) {
      counts[fibers[t].state]++;
      if (fibers[t].state == AT_BARRIER || fibers[t].state == POLLING) fibers[t].state = READY;
    }
    done = counts[DONE];
    if (fault || done == threads || counts[AT_BARRIER] == threads) continue;
    if (counts[AT_BARRIER] || !counts[POLLING]) fault = "threads disagree about a barrier";
    else if (events == earlier_events) fault = "threads wait for a phase that never completes";
  }
  if (in_flight && !fault) fault = "a block ended with tiles or products in flight";
}

// The last lane to arrive does the whole warp's work. `lane(i)` gives lane i's operands.
template <class Operands, class Work>
inline void together(Operands& operands, Work work) {
  static int arrived[MOST_FIBERS / 32];
  Fiber* lanes = fibers + current / 32 * 32;
  self().operands = &operands;
  if (++arrived[current / 32] < 32) return pause(AT_WARP);
  arrived[current / 32] = 0;
  work([&](int i) -> Operands& { return *(Operands*)lanes[i].operands; });
  for (int i = 0; i < 32; i++) lanes[i].state = READY;
}

inline float from_bits(unsigned bits) {
  float value;
  memcpy(&value, &bits, 4);
  return value;
}

inline float from_e4m3(unsigned byte) {
  const float magnitude = from_bits((byte & 0x7f) << 20) * 0x1p120f;
  return (byte & 0x7f) == 0x7f ? __builtin_nanf("") : byte & 0x80 ? -magnitude : magnitude;
}

// Drops the low bits of a float, to the nearest and then to even.
inline unsigned round_off(float value, int bits) {
  unsigned word;
  memcpy(&word, &value, 4);
  return (word + (1u << (bits - 1)) - 1 + (word >> bits & 1)) >> bits;
}

inline unsigned to_bf16(float value) { return value != value ? 0x7fff : round_off(value, 16); }

inline unsigned to_e4m3(float value) {
  if (value != value) return 0x7f;
  const float magnitude = __builtin_fminf(__builtin_fabsf(value), 448);
  const unsigned code = magnitude < 0x1p-6f ? (unsigned)__builtin_rintf(magnitude * 0x1p9f)
                                            : round_off(magnitude, 20) - (120 << 3);
  return code | (__builtin_signbit(value) ? 0x80 : 0);
}

inline void load_matrices(unsigned* to, const void* row, bool transposed) {
  struct { unsigned* to; const unsigned short* row; } mine = {to, (const unsigned short*)row};
  together(mine, [&](auto lane) {
    for (int matrix = 0; matrix < 4; matrix++) {
      unsigned banks = 0;
      for (int r = 0; r < 8; r++) {
        const size_t address = (size_t)lane(8 * matrix + r).row;
        banks |= address % 16 ? 0 : 1 << address / 16 % 8;
      }
      if (banks != 0xff) fail("ldmatrix rows are misaligned or share a bank");
      const auto at = [&](int r, int c) -> unsigned {
        return lane(8 * matrix + (transposed ? c : r)).row[transposed ? r : c];
      };
      for (int i = 0; i < 32; i++) {
        lane(i).to[matrix] = at(i / 4, i % 4 * 2) | at(i / 4, i % 4 * 2 + 1) << 16;
      }
    }
  });
}

// A word holds N values.
template <int N>
inline void mma(float* sums, const unsigned* a, unsigned b0, unsigned b1) {
  struct { float* sums; const unsigned* a; unsigned b[2]; } mine = {sums, a, {b0, b1}};
  together(mine, [](auto lane) {
    const auto value = [](unsigned word, int i) {
      return N == 2 ? from_bits(word >> 16 * i << 16) : from_e4m3(word >> 8 * i);
    };
    float left[16][8 * N], right[8 * N][8], product[16][8] = {};
    for (int i = 0; i < 32; i++) {
      for (int v = 0; v < N; v++) {
        const int k = i % 4 * N + v;
        for (int w = 0; w < 4; w++) {
          left[i / 4 + w % 2 * 8][k + w / 2 * 4 * N] = value(lane(i).a[w], v);
        }
        for (int w = 0; w < 2; w++) right[k + w * 4 * N][i / 4] = value(lane(i).b[w], v);
      }
    }
    for (int r = 0; r < 16; r++) {
      for (int k = 0; k < 8 * N; k++) {
        for (int c = 0; c < 8; c++) product[r][c] += left[r][k] * right[k][c];
      }
    }
    for (int i = 0; i < 32; i++) {
      for (int w = 0; w < 4; w++) lane(i).sums[w] += product[i / 4 + w / 2 * 8][i % 4 * 2 + w % 2];
    }
  });
}

template <class T> constexpr char KIND = 'p';
template <> inline constexpr char KIND<int> = 'i';
template <> inline constexpr char KIND<float> = 'f';

struct Slot { unsigned long words[16]; };

// Calls a kernel with one slot for each of its remaining parameters.
template <class Call>
inline void unpack(Call call, void (*)(), const Slot*, const char* kinds) {
  *kinds ? fail("the kernel is given too many arguments") : call();
}

template <class Call, class First, class... Rest>
inline void unpack(Call call, void (*)(First, Rest...), const Slot* slots, const char* kinds) {
  if (*kinds != KIND<First>) fail("an argument is not of its parameter's kind");
  First first;
  memcpy(&first, slots, sizeof first);
  unpack([&](auto... rest) { call(first, rest...); }, (void (*)(Rest...))0, slots + 1, kinds + 1);
}

struct Launch {
  Index blocks;
  unsigned threads, cluster;
  unsigned char* const* shared;
  size_t shared_bytes;
  const Slot* slots;
  const char* kinds;
};

// Gives the reason, if the kernel broke a rule.
template <auto KERNEL>
const char* run(const Launch& given) {
  static Launch launch;
  launch = given;
  body = [] { unpack(KERNEL, KERNEL, launch.slots, launch.kinds); };
  gridDim = launch.blocks, blockDim = {launch.threads, 1, 1}, shared = launch.shared;
  cluster = launch.cluster;
  for (unsigned block = 0; block < gridDim.x * gridDim.y * gridDim.z && !fault; block += cluster) {
    blockIdx = {block % gridDim.x, block / gridDim.x % gridDim.y, block / gridDim.x / gridDim.y};
    first_block = blockIdx.x;
    for (unsigned i = 0; i < cluster; i++) memset(shared[i], 0xff, launch.shared_bytes);
    run_cluster(block / cluster % 2);
  }
  return fault;
}

}  // namespace emulator

inline int min(int a, int b) { return a < b ? a : b; }
inline int max(int a, int b) { return a > b ? a : b; }
inline float fmaxf(float a, float b) { return a > b || b != b ? a : b; }
inline float rsqrtf(float x) { return 1 / __builtin_sqrtf(x); }
inline float __fdividef(float a, float b) { return a / b; }
inline float __log2f(float x) { return __builtin_log2f(x); }
inline float __uint_as_float(unsigned bits) { return emulator::from_bits(bits); }
inline void __syncthreads() { emulator::pause(emulator::AT_BARRIER); }

inline float __shfl_xor_sync(unsigned, float value, int mask) {
  struct { float given, taken; } mine = {value, 0};
  emulator::together(mine, [&](auto lane) {
    for (int i = 0; i < 32; i++) lane(i).taken = lane(i ^ mask).given;
  });
  return mine.taken;
}

inline int __shfl_sync(unsigned, int value, int source) {
  emulator::together(value, [&](auto lane) {
    for (int i = 0; i < 32; i++) lane(i) = lane(source);
  });
  return value;
}

inline bool __any_sync(unsigned, bool vote) {
  emulator::together(vote, [](auto lane) {
    bool any = false;
    for (int i = 0; i < 32; i++) any |= lane(i);
    for (int i = 0; i < 32; i++) lane(i) = any;
  });
  return vote;
}

inline void __syncwarp() { __any_sync(0, false); }

inline unsigned char* shared_memory() { return emulator::shared[emulator::rank()]; }
inline void release_dependents() {}
inline void await_inputs() { emulator::self().awaited = true; }

inline void copy_async(void* to, const void* from, bool inside) {
  auto& fiber = emulator::self();
  if (((size_t)to | (size_t)from) % 16) emulator::fail("a copy is misaligned");
  if (fiber.copy_count == emulator::MOST_COPIES) emulator::fail("too many copies are in flight");
  memset(to, 0xff, 16);
  fiber.copies[fiber.copy_count++] = {to, inside ? from : nullptr, fiber.groups};
}

inline void commit_copies() { emulator::self().groups++; }

template <int PENDING>
inline void await_copies() {
  auto& fiber = emulator::self();
  int kept = 0;
  for (int i = 0; i < fiber.copy_count; i++) {
    const auto copy = fiber.copies[i];
    if (copy.group >= fiber.groups - PENDING) fiber.copies[kept++] = copy;
    else copy.from ? memcpy(copy.to, copy.from, 16) : memset(copy.to, 0, 16);
  }
  fiber.copy_count = kept;
}

inline void load_matrices(unsigned* to, const void* row) {
  emulator::load_matrices(to, row, false);
}
inline void load_matrices_transposed(unsigned* to, const void* row) {
  emulator::load_matrices(to, row, true);
}
inline void mma_bf16(float* sums, const unsigned* a, unsigned b0, unsigned b1) {
  emulator::mma<2>(sums, a, b0, b1);
}
inline void mma_e4m3(float* sums, const unsigned* a, unsigned b0, unsigned b1) {
  emulator::mma<4>(sums, a, b0, b1);
}
inline unsigned pack_bf16(float low, float high) {
  return emulator::to_bf16(low) | emulator::to_bf16(high) << 16;
}
inline unsigned short pack_e4m3(float low, float high) {
  return emulator::to_e4m3(low) | emulator::to_e4m3(high) << 8;
}
inline float power_of_two(float exponent) { return __builtin_exp2f(exponent); }
inline float reciprocal(float value) { return 1 / value; }
