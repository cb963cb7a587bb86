// A product of few rows, whose time goes into fetching the weights. It asks for them while the
// kernel before it still runs, and applies its ending without another launch.
//
// A block makes a tile of TILE_ROWS x TILE_COLUMNS from one of PARTS stretches of the inputs. Its
// eight warps halve the tile's rows, its columns, and the inputs of each stage.

constexpr int THREADS = 256;
// A stage holds one line of each row of both operands.
constexpr int LINE = 128;
constexpr int STAGE = (TILE_ROWS + TILE_COLUMNS) * LINE;
constexpr int ROW_BYTES = INPUTS * INPUT;
constexpr int LINES = (ROW_BYTES + LINE * PARTS - 1) / (LINE * PARTS);
constexpr int DOWN = TILE_ROWS / 32, ACROSS = TILE_COLUMNS / 16;
constexpr int SUMS_PITCH = TILE_COLUMNS + 8;
constexpr int RUN_ROWS = THREADS * 8 / TILE_COLUMNS, RUNS = (TILE_ROWS + RUN_ROWS - 1) / RUN_ROWS;

// Shuffles a line's 16-byte pieces, so that one piece of eight rows covers every bank.
__device__ inline int place(int row, int piece) { return row * LINE + (piece ^ row % 8) * 16; }

template <int COUNT>
__device__ inline void fetch(unsigned char* tile, const unsigned char* matrix, int first_row,
                             int rows, int line) {
  const int piece = threadIdx.x % 8, byte = (blockIdx.z * LINES + line) * LINE + piece * 16;
#pragma unroll
  for (int pass = 0; pass < COUNT / 32; pass++) {
    const int row = pass * 32 + threadIdx.x / 8;
    const bool inside = first_row + row < rows && byte < ROW_BYTES;
    const int offset = inside ? (first_row + row) * ROW_BYTES + byte : 0;
    copy_async(tile + place(row, piece), matrix + offset, inside);
  }
}

template <int FORMAT>
__device__ inline void mma(float (&sums)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) {
  if constexpr (FORMAT == BF16) mma_bf16(sums, a, b0, b1);
  else mma_e4m3(sums, a, b0, b1);
}

// The limit leaves registers for a block of the short kernel before it, so that it can start early.
extern "C" __global__ void __maxnreg__(192)
skinny(const unsigned char* input, const unsigned char* weight, float to_real, int rows,
       void* output, void* cache, const float* table, const int* positions, float to_stored) {
  const int lane = threadIdx.x % 32, warp = threadIdx.x / 32, half = warp % 2;
  const int top = warp / 4 * TILE_ROWS / 2, left = warp / 2 % 2 * TILE_COLUMNS / 2;
  const int first_row = blockIdx.x * TILE_ROWS, first_column = blockIdx.y * TILE_COLUMNS;
  const auto inputs_of = [](int line) { return shared_memory() + line % STAGES * STAGE; };
  const auto weights_of = [&](int line) { return inputs_of(line) + TILE_ROWS * LINE; };
  const auto fetch_weights = [&](int line) {
    if (line < LINES) fetch<TILE_COLUMNS>(weights_of(line), weight, first_column, COLUMNS, line);
  };
  const auto fetch_inputs = [&](int line) {
    if (line < LINES) fetch<TILE_ROWS>(inputs_of(line), input, first_row, rows, line);
    commit_copies();
  };

  release_dependents();
  // Unrolled, some of these would be moved below the wait.
#pragma unroll 1
  for (int line = 0; line < STAGES - 1 && line < LINES; line++) fetch_weights(line);
  await_inputs();
#pragma unroll 1
  for (int line = 0; line < STAGES - 1; line++) fetch_inputs(line);

  // The runs of eight columns that this thread will end: one column of them, down the tile.
  const Destination to = {output, cache, table, positions, to_stored};
  const int own_row = threadIdx.x * 8 / TILE_COLUMNS, own_column = threadIdx.x * 8 % TILE_COLUMNS;
  Run<float, 8> looked_up[RUNS];
#pragma unroll
  for (int run = 0; run < RUNS; run++) {
    const int row = min(first_row + own_row + run * RUN_ROWS, rows - 1);
    looked_up[run] = look_up(to, row, first_column + own_column);
  }

  float sums[DOWN][ACROSS][4] = {};
  for (int line = 0; line < LINES; line++) {
    await_copies<STAGES - 2>();
    // After this, the line is whole, and every warp has left the stage that is filled next.
    __syncthreads();
    fetch_weights(line + STAGES - 1);
    fetch_inputs(line + STAGES - 1);
#pragma unroll
    for (int step = 0; step < 2; step++) {
      const int piece = half * 4 + step * 2;
      unsigned a[DOWN][4], b[ACROSS / 2][4];
#pragma unroll
      for (int i = 0; i < DOWN; i++) {
        load_matrices(a[i], inputs_of(line) + place(top + 16 * i + lane % 16, piece + lane / 16));
      }
#pragma unroll
      for (int j = 0; j < ACROSS / 2; j++) {
        const int column = left + 16 * j + lane / 16 * 8 + lane % 8;
        load_matrices(b[j], weights_of(line) + place(column, piece + lane / 8 % 2));
      }
#pragma unroll
      for (int i = 0; i < DOWN; i++) {
#pragma unroll
        for (int j = 0; j < ACROSS; j++) {
          mma<INPUT>(sums[i][j], a[i], b[j / 2][j % 2 * 2], b[j / 2][j % 2 * 2 + 1]);
        }
      }
    }
  }

  // The two halves meet in shared memory, where each thread can take whole runs of a row.
  __syncthreads();
#pragma unroll
  for (int i = 0; i < 2 * DOWN; i++) {
#pragma unroll
    for (int j = 0; j < ACROSS; j++) {
      const int row = half * TILE_ROWS + top + 8 * i + lane / 4;
      const float* pair = sums[i / 2][j] + i % 2 * 2;
      const Run<float, 2> values = {pair[0], pair[1]};
      store<F32>(shared_memory(), row * SUMS_PITCH + left + 8 * j + lane % 4 * 2, values, 1);
    }
  }
  __syncthreads();

  Run<float, 8> values[RUNS] = {};
#pragma unroll
  for (int i = 0; i < 2 * RUNS; i++) {
    const int row = i % 2 * TILE_ROWS + (own_row + i / 2 * RUN_ROWS) % TILE_ROWS;
    add(values[i / 2], load<F32, 8>(shared_memory(), row * SUMS_PITCH + own_column), to_real);
  }
#pragma unroll
  for (int run = 0; run < RUNS; run++) {
    const int row = first_row + own_row + run * RUN_ROWS;
    if (row >= min(rows, first_row + TILE_ROWS)) return;
    end(to, blockIdx.z * rows + row, first_column + own_column, values[run], looked_up[run]);
  }
}
