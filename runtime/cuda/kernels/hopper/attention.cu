// As ../attention.cu, for one key head of 256. Each of TEAMS teams has 64 queries, and weighs one
// tile's logits while the tensor cores gather the values of the tile before.
//
// Tiles are counted back from the last key. The first then starts before the array, where the copy
// gives zeros, and no tile holds what an earlier prompt left behind.

constexpr int HEAD = 256, PANELS = HEAD * BF16 / LINE;
constexpr int TEAM_BYTES = 64 * HEAD * BF16, TILE_BYTES = TILE * HEAD * BF16;

struct Shared {
  unsigned char queries[TEAMS][TEAM_BYTES], keys[STAGES][TILE_BYTES], values[STAGES][TILE_BYTES];
  Ring<TEAMS> query_ring;
  Ring<STAGES> key_ring, value_ring;
};

// This block's stretch of the keys.
struct Stretch {
  int first_key, tiles;

  __device__ Stretch(int key_count) {
    const int all = (key_count + TILE - 1) / TILE, first = all * blockIdx.y / PARTS;
    first_key = key_count - (all - first) * TILE;
    tiles = all * (blockIdx.y + 1) / PARTS - first;
  }
};

// With groups, the keys after the fixed ones and their count are an earlier pass's, so these need
// not wait for the kernel before.
__device__ inline void feed(Shared& shared, const TileMap& queries, const TileMap& keys,
                            const TileMap& values, int fixed_keys, const int* more_keys) {
  prefetch_map(queries), prefetch_map(keys), prefetch_map(values);
  if (!GROUPED) await_inputs();
  const Stretch own(fixed_keys + *more_keys);
  const auto fetch_keys = [&](int tile) {
    copy_tile(shared.keys[tile % STAGES], keys, 0, own.first_key + tile * TILE, 0,
              shared.key_ring.claim(tile, TILE_BYTES));
  };
  const auto fetch_values = [&](int tile) {
    copy_tile(shared.values[tile % STAGES], values, 0, own.first_key + tile * TILE, 0,
              shared.value_ring.claim(tile, TILE_BYTES));
  };
  const int early = GROUPED && own.first_key >= fixed_keys ? min(STAGES, own.tiles) : 0;
  for (int tile = 0; tile < early; tile++) fetch_keys(tile), fetch_values(tile);
  await_inputs();
  if (own.tiles == 0) return;

  for (int team = 0; team < TEAMS; team++) {
    copy_tile(shared.queries[team], queries, 0, (blockIdx.x * TEAMS + team) * 64, 0,
              shared.query_ring.claim(team, TEAM_BYTES));
  }
  // Keys are used a turn ahead of their values.
  for (int tile = early; tile <= own.tiles; tile++) {
    if (tile < own.tiles) fetch_keys(tile);
    if (tile > early) fetch_values(tile - 1);
  }
}

__device__ inline void start_scores(float (&logits)[TILE / 8][4], Shared& shared, int team,
                                    unsigned tile) {
  const auto a = operand(shared.queries[team]), b = operand(shared.keys[tile % STAGES]);
  begin_products();
#pragma unroll
  for (int step = 0; step < 4 * PANELS; step++) {
    const int panel = step / 4 * LINE / 16, piece = step % 4 * 2;
    team_mma<BF16>(logits, a + 64 * panel + piece, b + TILE * panel + piece, step > 0);
  }
  commit_products();
}

__device__ inline void start_gathering(float (&sums)[HEAD / 8][4],
                                       const unsigned (&weights)[TILE / 16][4], Shared& shared,
                                       unsigned tile) {
  const auto b = operand(shared.values[tile % STAGES], TILE * LINE);
  shared.value_ring.await(tile);
  pin(sums);
  begin_products();
#pragma unroll
  for (int j = 0; j < TILE / 16; j++) team_mma_transposed(sums, weights[j], b + j * LINE, true);
  commit_products();
}

// Through the warp's own queries in shared memory, so that the stores are of whole lines.
__device__ inline void write(Softmax<HEAD / 8>& own, unsigned char* lines, void* output,
                             int first_row, int rows, float to_stored) {
  const int lane = threadIdx.x % 32;
  const auto piece_of = [&](int row, int piece) {
    return lines + (piece / 8 * 64 + row) * LINE + (piece % 8 ^ row % 8) * 16;
  };
#pragma unroll
  for (int row = 0; row < 2; row++) {
    const float factor = own.close(row);
#pragma unroll
    for (int j = 0; j < HEAD / 8; j++) {
      ((unsigned*)piece_of(8 * row + lane / 4, j))[lane % 4] =
          pack_bf16(own.sums[j][2 * row] * factor, own.sums[j][2 * row + 1] * factor);
    }
  }
  __syncwarp();
  Run<float, 8> means[16];
#pragma unroll
  for (int row = 0; row < 16; row++) means[row] = load<BF16, 8>(piece_of(row, lane), 0);
#pragma unroll
  for (int row = 0; row < 16; row++) {
    if (row < rows) store<OUTPUT>(output, (first_row + row) * HEAD + 8 * lane, means[row], to_stored);
  }
}

extern "C" __global__ void __launch_bounds__(128 * (TEAMS + 1), 1)
team_attention(const __grid_constant__ TileMap queries, const __grid_constant__ TileMap keys,
               const __grid_constant__ TileMap values, int count, int fixed_keys,
               const int* more_keys, const int* groups, float scale, void* output, float* log_totals,
               float to_stored, const unsigned char* upcoming, int upcoming_bytes) {
  const int lane = threadIdx.x % 32, warp = __shfl_sync(WHOLE_WARP, threadIdx.x / 32, 0);
  Shared& shared = *(Shared*)shared_memory();
  release_dependents();
  if (warp == 0 && is_elected()) {
    shared.query_ring.open(4), shared.key_ring.open(4 * TEAMS), shared.value_ring.open(4 * TEAMS);
  }
  publish_barriers<1>();
  if (warp >= 4 * TEAMS) {
    if (TEAMS > 1) shrink_registers<40>();
    if (warp == 4 * TEAMS && is_elected()) feed(shared, queries, keys, values, fixed_keys, more_keys);
    if (warp == 4 * TEAMS + 1 && is_elected()) look_ahead(upcoming, upcoming_bytes);
    __syncwarp();
    return await_inputs();
  }
  if (TEAMS > 1) grow_registers<232>();
  if (!GROUPED) await_inputs();
  const Stretch stretch(fixed_keys + *more_keys);
  await_inputs();

  const int team = warp / 4, first_query = (blockIdx.x * 4 * TEAMS + warp) * 16;
  Softmax<HEAD / 8> own;
  float logits[TILE / 8][4];
  unsigned weights[TILE / 16][4];
  // A bit for each of this lane's logits.
  const auto hidden_in = [&](int tile) {
    const int first_key = stretch.first_key + tile * TILE;
    unsigned long long hidden = 0;
    if (first_key >= fixed_keys && !BLIND) return hidden;
    // With BLIND, the registers do not suffice for all at once.
#pragma unroll(BLIND ? 8 : TILE / 2)
    for (int i = 0; i < TILE / 2; i++) {
      const int key = first_key + i / 4 * 8 + lane % 4 * 2 + i % 2;
      const int token = min(first_query + i % 4 / 2 * 8 + lane / 4, count - 1) / SHARING;
      hidden |= (unsigned long long)((key < 0) | is_hidden(groups, fixed_keys, token, max(key, 0))) << i;
    }
    return hidden;
  };
  const auto weigh = [&](int tile, unsigned long long hidden) {
    pin(logits);
    shared.key_ring.release(tile, stretch.tiles);
    if (__any_sync(WHOLE_WARP, hidden != 0)) {
#pragma unroll
      for (int i = 0; i < TILE / 2; i++) {
        if (hidden >> i & 1) logits[i / 4][i % 4] = __uint_as_float(0xff800000u);
      }
    }
    own.weigh(logits, scale * LOG2_E);
    // Here, this loop also keeps the assembler from moving the next wait above the weighing.
    pin(logits);
    if (tile + 1 < stretch.tiles) shared.key_ring.await(tile + 1);
  };
  const auto pack = [&] {
#pragma unroll
    for (int j = 0; j < TILE / 16; j++) pack_weights(weights[j], logits, j);
  };

  if (stretch.tiles > 0) {
    const auto hidden = hidden_in(0);
    shared.query_ring.await(team);
    shared.key_ring.await(0);
    start_scores(logits, shared, team, 0);
    await_products<0>();
    weigh(0, hidden);
    pack();
#pragma unroll 1
    for (int tile = 1; tile < stretch.tiles; tile++) {
      start_scores(logits, shared, team, tile);
      start_gathering(own.sums, weights, shared, tile - 1);
      const auto hidden = hidden_in(tile);
      await_products<1>();
      weigh(tile, hidden);
      await_products<0>();
      pin(own.sums), pin(logits);
      shared.value_ring.release(tile - 1, stretch.tiles);
      own.rescale();
      pack();
    }
    start_gathering(own.sums, weights, shared, stretch.tiles - 1);
    await_products<0>();
    pin(own.sums);
  }

  const int first_output = blockIdx.y * count + first_query;
  unsigned char* lines = shared.queries[team] + warp % 4 * 16 * LINE;
  write(own, lines, output, first_output, count - first_query, to_stored);
#pragma unroll
  for (int row = 0; row < 2; row++) {
    const int query = 8 * row + lane / 4;
    if (PARTS == 1 || lane % 4 > 0 || first_query + query >= count) continue;
    log_totals[first_output + query] = own.log_total(row);
  }
}
