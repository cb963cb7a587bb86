// What the memory's kernels share. A block has ROWS rows of one head, and a warp for each of them.
//
// A head's state is [SIZE + 1, HIDDEN] then [HIDDEN + 1, SIZE], each with its bias as the last row.
// A row of `projected` holds all queries, all keys, all values, then each head's rate.

constexpr int ROWS = 8, THREADS = 32 * ROWS;
constexpr int HIDDEN = 4 * SIZE, WIDTH = HEADS * SIZE;
constexpr int SECOND = (SIZE + 1) * HIDDEN, STATE = SECOND + (HIDDEN + 1) * SIZE;
// What `learn` notes for each row and head: each layer's input, and its scaled gradient.
constexpr int KEY = 0, GRADIENT_1 = SIZE, ACTIVE = SIZE + HIDDEN, GRADIENT_2 = SIZE + 2 * HIDDEN;
constexpr int NOTE = 2 * (SIZE + HIDDEN);

// One feature of all the block's rows, so that a weight is fetched once for them.
using Column = Run<float, ROWS>;

__device__ inline int note_of(int row) { return (row * HEADS + blockIdx.y) * NOTE; }

// out = in × matrix + bias.
template <int IN, int OUT>
__device__ inline void apply(const float* matrix, const Column* in, Column* out) {
  __syncthreads();
  for (int output = threadIdx.x; output < OUT; output += THREADS) {
    Column sums;
#pragma unroll
    for (int row = 0; row < ROWS; row++) sums.at[row] = matrix[IN * OUT + output];
#pragma unroll 16
    for (int i = 0; i < IN; i++) add(sums, in[i], matrix[i * OUT + output]);
    out[output] = sums;
  }
  __syncthreads();
}

// This warp's query or key: scaled to length one, then rotated by the chunk's index.
__device__ inline void direction(const float* projected, const float* bias, const float* turns,
                                 Column* out) {
  const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
  float squares = 0;
  for (int i = lane; i < SIZE; i += 32) squares += (projected[i] + bias[i]) * (projected[i] + bias[i]);
  const float factor = rsqrtf(fmaxf(sum_lanes<32>(squares), 1e-24f));
  for (int i = lane; i < SIZE / 2; i += 32) {
    const int j = i + SIZE / 2;
    const float a = (projected[i] + bias[i]) * factor, b = (projected[j] + bias[j]) * factor;
    out[i].at[warp] = a * turns[2 * i] - b * turns[2 * i + 1];
    out[j].at[warp] = b * turns[2 * i] + a * turns[2 * i + 1];
  }
}

// Brings this warp's row to zero mean and unit variance, and returns the factor that it took.
__device__ inline float standardise(Column* z) {
  const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
  float sum = 0, squares = 0;
  for (int i = lane; i < SIZE; i += 32) sum += z[i].at[warp];
  const float mean = sum_lanes<32>(sum) * (1.0f / SIZE);
  for (int i = lane; i < SIZE; i += 32) squares += (z[i].at[warp] - mean) * (z[i].at[warp] - mean);
  const float factor = rsqrtf(sum_lanes<32>(squares) * (1.0f / SIZE) + 1e-8f);
  for (int i = lane; i < SIZE; i += 32) z[i].at[warp] = (z[i].at[warp] - mean) * factor;
  return factor;
}
