// A product of any number of rows, with its ending. Each of TEAMS teams makes 64 rows of a tile from
// one of PARTS stretches of the inputs, and a block goes on from tile to tile.
//
// A cluster is DOWN x ACROSS blocks with neighbouring tiles. Each fetches a share of what they have
// in common, for all of them. The weights' map reorders each 32 rows, so that a lane's sums are
// runs of eight neighbouring columns.

constexpr int TILE_ROWS = 64 * TEAMS, CLUSTER = DOWN * ACROSS;
constexpr int STAGE = (TILE_ROWS + TILE_COLUMNS) * LINE;
constexpr int LINES = (INPUTS * INPUT + LINE * PARTS - 1) / (LINE * PARTS);
constexpr int RUNS = TILE_COLUMNS / 32;
// The runs whose look-ups are in flight together: as many as the sums leave registers for.
constexpr int SPARE_RUNS = TEAMS > 2 || RUNS > 4 ? 1 : 6 - RUNS;
constexpr int EARLY_RUNS = RUNS < SPARE_RUNS ? RUNS : SPARE_RUNS;

using Stages = Ring<STAGES, CLUSTER>;
struct Tile { int row, column, part; };

// In clusters, the product is HIGH x WIDE x PARTS, and the grid has CLUSTERS.
constexpr int WIDE = (COLUMNS + TILE_COLUMNS * ACROSS - 1) / (TILE_COLUMNS * ACROSS);

__device__ inline int own_tiles() {
  constexpr int ALL = HIGH * WIDE * PARTS;
  return ALL == CLUSTERS ? 1 : (ALL - blockIdx.x / CLUSTER + CLUSTERS - 1) / CLUSTERS;
}

// Tiles that are made at the same time have the same weights, as far as they can.
__device__ inline Tile own_tile(int index) {
  const int number = index * CLUSTERS + blockIdx.x / CLUSTER, rank = blockIdx.x % CLUSTER;
  return {(number % HIGH * DOWN + rank % DOWN) * TILE_ROWS,
          (number / HIGH % WIDE * ACROSS + rank / DOWN) * TILE_COLUMNS, number / HIGH / WIDE};
}

__device__ inline unsigned char* stage_of(unsigned turn) {
  return shared_memory() + turn % STAGES * STAGE;
}

__device__ inline void feed(Stages& ring, const TileMap& input, const TileMap& weight) {
  const int down = blockIdx.x % DOWN, across = blockIdx.x / DOWN % ACROSS;
  const auto fetch_weights = [&](Tile tile, int line, unsigned turn) {
    const int column = down * TILE_COLUMNS / DOWN;
    const int sharers = DOWN == 1 ? 0 : ((1 << DOWN) - 1) << across * DOWN;
    copy_tile(stage_of(turn) + (TILE_ROWS + column) * LINE, weight, (tile.part * LINES + line) * LINE,
              0, (tile.column + column) / 32, ring.claim(turn, STAGE), sharers, ONCE);
  };
  constexpr int EARLY = STAGES < LINES ? STAGES : LINES;
  Tile tile = own_tile(0);
#pragma unroll 1
  for (int line = 0; line < EARLY; line++) fetch_weights(tile, line, line);
  await_inputs();

  const int row = across * TILE_ROWS / ACROSS;
  const int sharers = ACROSS == 1 ? 0 : ((1 << CLUSTER) - 1) / ((1 << DOWN) - 1) << down;
  for (unsigned index = 0, turn = 0; index < own_tiles(); tile = own_tile(++index)) {
#pragma unroll 1
    for (int line = 0; line < LINES; line++, turn++) {
      if (turn >= EARLY) fetch_weights(tile, line, turn);
      copy_tile(stage_of(turn) + row * LINE, input, (tile.part * LINES + line) * LINE,
                tile.row + row, 0, ring.full + turn % STAGES, sharers);
    }
  }
}

__device__ inline void multiply(float (&sums)[4 * RUNS][4], Stages& ring, unsigned first_turn,
                                int turns, int team) {
#pragma unroll 1
  for (unsigned turn = first_turn; turn < first_turn + LINES; turn++) {
    const auto a = operand(stage_of(turn) + team * 64 * LINE);
    const auto b = operand(stage_of(turn) + TILE_ROWS * LINE);
    ring.await(turn);
    begin_products();
#pragma unroll
    for (int step = 0; step < 4; step++) {
      team_mma<INPUT>(sums, a + 2 * step, b + 2 * step, step > 0 || turn > first_turn);
    }
    commit_products();
    await_products<1>();
    if (turn > first_turn) ring.release(turn - 1, turns);
  }
  await_products<0>();
  pin(sums);
  ring.release(first_turn + LINES - 1, turns);
}

extern "C" __global__ void __launch_bounds__(128 * TEAMS + 64, 1)
product(const __grid_constant__ TileMap input, const __grid_constant__ TileMap weight, float to_real,
        int rows, void* output, void* cache, const float* table, const int* positions,
        float to_stored, const unsigned char* upcoming, int upcoming_bytes) {
  const int lane = threadIdx.x % 32, warp = __shfl_sync(WHOLE_WARP, threadIdx.x / 32, 0);
  Stages& ring = *(Stages*)(shared_memory() + STAGES * STAGE);
  release_dependents();
  if (warp == 4 * TEAMS && is_elected()) prefetch_map(weight), prefetch_map(input);
  if (warp == 0 && is_elected()) ring.open(4 * TEAMS);
  publish_barriers<CLUSTER>();
  if (warp == 4 * TEAMS && is_elected()) feed(ring, input, weight);
  if (warp == 4 * TEAMS + 1 && is_elected()) look_ahead(upcoming, upcoming_bytes);
  __syncwarp();
  await_inputs();
  if (warp >= 4 * TEAMS) return;

  const Destination to = {output, cache, table, positions, to_stored};
  for (int index = 0; index < own_tiles(); index++) {
    const Tile tile = own_tile(index);
    const int top = tile.row + 16 * warp + lane / 4, left = tile.column + lane % 4 * 8;
    Run<float, 8> looked_up[EARLY_RUNS][2];
    const auto look_up_run = [&](int run) {
#pragma unroll
      for (int half = 0; half < 2; half++) {
        looked_up[run % EARLY_RUNS][half] =
            look_up(to, min(top + 8 * half, rows - 1), min(left + 32 * run, COLUMNS - 8));
      }
    };
#pragma unroll
    for (int run = 0; run < EARLY_RUNS; run++) look_up_run(run);

    float sums[4 * RUNS][4];
    multiply(sums, ring, index * LINES, own_tiles() * LINES, warp / 4);

#pragma unroll
    for (int run = 0; run < RUNS; run++) {
      const Run<float, 8> found[2] = {looked_up[run % EARLY_RUNS][0], looked_up[run % EARLY_RUNS][1]};
      // The widest tile has no registers for another look-up until a run has left them.
      const bool is_crowded = RUNS == 8 && run == 0;
      if (run + EARLY_RUNS < RUNS && !is_crowded) look_up_run(run + EARLY_RUNS);
#pragma unroll
      for (int half = 0; half < 2; half++) {
        const int row = top + 8 * half, column = left + 32 * run;
        Run<float, 8> values;
#pragma unroll
        for (int i = 0; i < 8; i++) {
          values.at[i] = sums[4 * run + i / 2][2 * half + i % 2] * (INPUT == BF16 ? 1 : to_real);
        }
        const bool inside = row < rows && (COLUMNS % (TILE_COLUMNS * ACROSS) == 0 || column < COLUMNS);
        end(to, tile.part * rows + row, column, values, found[half], inside);
      }
      if (is_crowded) look_up_run(EARLY_RUNS);
    }
  }
}
