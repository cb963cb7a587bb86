// Attention that never stores its logits. A warp keeps 16 queries and their sums in registers,
// while tiles of TILE keys and values stream through shared memory.
//
// blockIdx.x picks the queries, y one of PARTS stretches of the keys, and z a picture and one of
// its KEY_HEADS heads. Where SHARING query heads have one key head, they are simply more queries.
// There are `fixed_keys` keys, and `*more_keys` after those. With `groups`, a token sees a fixed
// key only if both are in the same group. With BLIND, a token whose group is negative sees only those.

constexpr int THREADS = 32 * WARPS;
// The head in whole steps of the tensor cores; the rest is zeros.
constexpr int STEPS = (HEAD + 15) / 16;
// An odd number of 16-byte pieces, so that one piece of eight rows covers every bank.
constexpr int LINE = STEPS * 32 + 16;
constexpr int STAGE = 2 * TILE * LINE;

using Bf16 = unsigned short;

template <int COUNT, int PITCH>
__device__ inline void fetch(unsigned char* tile, const Bf16* matrix, int first_row, int rows) {
  // A thread keeps to one piece of every few rows, so its addresses differ by constants.
  constexpr int PIECES = 2 * STEPS, STRIDE = THREADS / PIECES;
  const int piece = threadIdx.x % PIECES, top = threadIdx.x / PIECES;
  if (top >= STRIDE) return;
  const int rows_left = piece < HEAD / 8 ? rows - first_row - top : 0;
  unsigned char* to = tile + top * LINE + piece * 16;
  const Bf16* from = matrix + (first_row + top) * PITCH + piece * 8;
#pragma unroll
  for (int row = 0; row < COUNT; row += STRIDE) {
    if (row + STRIDE > COUNT && top + row >= COUNT) break;
    const bool inside = row < rows_left;
    copy_async(to + row * LINE, inside ? from + row * PITCH : matrix, inside);
  }
}

// A warp's 16 queries.
struct Queries : Softmax<2 * STEPS> {
  unsigned fragments[STEPS][4];

  __device__ void read(const unsigned char* tile, const float* bias, int lane) {
#pragma unroll
    for (int step = 0; step < STEPS; step++) {
      load_matrices(fragments[step], tile + lane % 16 * LINE + step * 32 + lane / 16 * 16);
#pragma unroll
      for (int i = 0; i < 4; i++) {
        if (!BIASED || step * 16 + i / 2 * 8 >= HEAD) continue;
        const auto added = load<F32, 2>(bias, step * 16 + i / 2 * 8 + lane % 4 * 2);
        unsigned& pair = fragments[step][i];
        pair = pack_bf16(low_bf16(pair) + added.at[0], high_bf16(pair) + added.at[1]);
      }
    }
  }

  __device__ void score(float (&logits)[TILE / 8][4], const unsigned char* keys, int lane) {
    keys += (lane / 16 * 8 + lane % 8) * LINE + lane / 8 % 2 * 16;
#pragma unroll
    for (int step = 0; step < STEPS; step++) {
#pragma unroll
      for (int j = 0; j < TILE / 16; j++) {
        unsigned b[4];
        load_matrices(b, keys + 16 * j * LINE + step * 32);
        mma_bf16(logits[2 * j], fragments[step], b[0], b[1]);
        mma_bf16(logits[2 * j + 1], fragments[step], b[2], b[3]);
      }
    }
  }

  __device__ void gather(const float (&weights)[TILE / 8][4], const unsigned char* values,
                         int lane) {
    values += lane % 16 * LINE + lane / 16 * 16;
#pragma unroll
    for (int j = 0; j < TILE / 16; j++) {
      unsigned a[4];
      pack_weights(a, weights, j);
#pragma unroll
      for (int step = 0; step < STEPS; step++) {
        unsigned b[4];
        load_matrices_transposed(b, values + 16 * j * LINE + step * 32);
        mma_bf16(sums[2 * step], a, b[0], b[1]);
        mma_bf16(sums[2 * step + 1], a, b[2], b[3]);
      }
    }
  }

  // Leaves the weighted means in `tile`.
  __device__ void write(unsigned char* tile, int lane) {
#pragma unroll
    for (int row = 0; row < 2; row++) {
      const float factor = close(row);
      unsigned* line = (unsigned*)(tile + (8 * row + lane / 4) * LINE) + lane % 4;
#pragma unroll
      for (int j = 0; j < HEAD / 8; j++) {
        line[4 * j] = pack_bf16(sums[j][2 * row] * factor, sums[j][2 * row + 1] * factor);
      }
    }
  }
};

extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT)
attention(const Bf16* queries, const float* bias, const Bf16* keys, const Bf16* values, int count,
          int fixed_keys, const int* more_keys, const int* groups, float scale, void* output,
          float* log_totals, float to_stored) {
  const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
  const int first_query = (blockIdx.x * WARPS + warp) * 16;
  const int picture_row = blockIdx.z / KEY_HEADS * count;
  const int head_column = blockIdx.z % KEY_HEADS * HEAD;
  queries += picture_row * QUERY_PITCH + head_column;
  keys += picture_row * KEY_PITCH + head_column;
  values += picture_row * KEY_PITCH + head_column;
  // The queries pass through the stage that is filled last.
  unsigned char* query_tile = shared_memory() + (STAGES - 1) * STAGE;
  unsigned char* own_tile = query_tile + warp * 16 * LINE;
  release_dependents();
  await_inputs();

  fetch<16 * WARPS, QUERY_PITCH>(query_tile, queries, blockIdx.x * WARPS * 16, count);
  const int key_count = fixed_keys + (more_keys ? *more_keys : 0);
  const int all_tiles = (key_count + TILE - 1) / TILE;
  const int first_tile = all_tiles * blockIdx.y / PARTS;
  const int tiles = all_tiles * (blockIdx.y + 1) / PARTS - first_tile;
  const auto stage_of = [](int tile) { return shared_memory() + tile % STAGES * STAGE; };
  const auto fetch_tile = [&](int tile) {
    if (tile < tiles) {
      const int first_key = (first_tile + tile) * TILE;
      fetch<TILE, KEY_PITCH>(stage_of(tile), keys, first_key, key_count);
      fetch<TILE, KEY_PITCH>(stage_of(tile) + TILE * LINE, values, first_key, key_count);
    }
    commit_copies();
  };
  for (int tile = 0; tile < STAGES - 1; tile++) fetch_tile(tile);
  await_copies<STAGES - 2>();
  __syncthreads();
  Queries own;
  own.read(own_tile, bias + (BIASED ? head_column : 0), lane);

  for (int tile = 0; tile < tiles; tile++) {
    await_copies<STAGES - 2>();
    // After this, the tile is whole, and every warp has left the stage that is filled next.
    __syncthreads();
    fetch_tile(tile + STAGES - 1);

    // A hidden key's logit starts at minus infinity, and stays there.
    float logits[TILE / 8][4] = {};
    const int first_key = (first_tile + tile) * TILE;
    if (first_key + TILE > key_count || (GROUPED && first_key < fixed_keys) || BLIND) {
#pragma unroll
      for (int i = 0; i < TILE / 2; i++) {
        const int key = first_key + i / 4 * 8 + lane % 4 * 2 + i % 2;
        const int token = min(first_query + i % 4 / 2 * 8 + lane / 4, count - 1) / SHARING;
        const bool hidden = (key >= key_count) | is_hidden(groups, fixed_keys, token, key);
        logits[i / 4][i % 4] = hidden ? __uint_as_float(0xff800000u) : 0;
      }
    }
    own.score(logits, stage_of(tile), lane);
    own.weigh(logits, scale * LOG2_E);
    own.rescale();
    own.gather(logits, stage_of(tile) + TILE * LINE, lane);
  }

  // Through shared memory once more, so that the stores are of whole lines.
  __syncthreads();
  own.write(own_tile, lane);
  __syncwarp();
  const int first_output = blockIdx.y * count + picture_row + first_query;
  constexpr int RUNS = (16 * HEAD + 255) / 256;
  Run<float, 8> means[RUNS];
#pragma unroll
  for (int run = 0; run < RUNS; run++) {
    const int place = min(run * 256 + lane * 8, 16 * HEAD - 8);
    means[run] = load<BF16, 8>(own_tile + place / HEAD * LINE, place % HEAD);
  }
#pragma unroll
  for (int run = 0; run < RUNS; run++) {
    const int row = (run * 256 + lane * 8) / HEAD, column = (run * 256 + lane * 8) % HEAD;
    const int index = (first_output + row) * KEY_HEADS * HEAD + head_column + column;
    if (row < 16 && first_query + row < count) store<OUTPUT>(output, index, means[run], to_stored);
  }
#pragma unroll
  for (int row = 0; row < 2; row++) {
    const int query = 8 * row + lane / 4;
    if (PARTS == 1 || lane % 4 > 0 || first_query + query >= count) continue;
    log_totals[first_output + query] = own.log_total(row);
  }
}
