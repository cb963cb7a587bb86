// How Hopper's kernels are fed: one thread fills a ring of stages, and teams drain it.

constexpr int LINE = 128;

// Turns count from zero, and go round the stages.
template <int STAGES, int BLOCKS = 1>
struct Ring {
  Barrier full[STAGES], empty[STAGES];

  // For one thread. Each of `warps` warps, in each of the cluster's BLOCKS, reads every turn.
  __device__ void open(int warps) {
#pragma unroll
    for (int i = 0; i < STAGES; i++) open_barrier(full + i, 1), open_barrier(empty + i, warps * BLOCKS);
  }

  // Waits until the turn's stage is free, and gives the barrier for its copies.
  __device__ Barrier* claim(unsigned turn, int bytes) {
    if (turn >= STAGES) await_phase(empty + turn % STAGES, turn / STAGES - 1);
    arrive_announcing(full + turn % STAGES, bytes);
    return full + turn % STAGES;
  }

  __device__ void await(unsigned turn) { await_phase(full + turn % STAGES, turn / STAGES); }

  // A stage that will not be filled again is left alone, since another block may have ended.
  __device__ void release(unsigned turn, int turns) {
    const int lane = threadIdx.x % 32;
    if (lane >= BLOCKS || turn + STAGES >= turns) return;
    BLOCKS == 1 ? arrive(empty + turn % STAGES) : arrive_at(empty + turn % STAGES, lane);
  }
};

// One thread of each block brings its share of a later kernel's weights into the L2 cache. It asks
// for a little at a time, so that this kernel's own reads do not queue behind them.
__device__ inline void look_ahead(const unsigned char* upcoming, int bytes) {
  constexpr int PIECE = 4096, PAUSE_NS = 100;
  const int blocks = gridDim.x * gridDim.y, block = blockIdx.y * gridDim.x + blockIdx.x;
  await_inputs();
#pragma unroll 1
  for (int byte = block * PIECE; byte < bytes; byte += blocks * PIECE) {
    prefetch_bytes(upcoming + byte, min(PIECE, bytes - byte));
    __nanosleep(PAUSE_NS);
  }
}
