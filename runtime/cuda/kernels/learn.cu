// Each row's gradient of the memory's error, times its learning rate. No weight changes here.

constexpr float BASE_RATE = 0.1f;

__device__ inline float gelu_slope(float x) {
  const float logistic = gated(1, GELU_SCALE * (x + GELU_CUBIC * x * x * x));
  return logistic + x * logistic * (1 - logistic) * GELU_SCALE * (1 + 3 * GELU_CUBIC * x * x);
}

extern "C" __global__ void __launch_bounds__(THREADS, 1)
learn(const float* projected, const float* bias, const float* turns, const int* groups, int rows,
      const float* state, const float* gain, const float* shift, float* notes) {
  const int lane = threadIdx.x % 32, warp = threadIdx.x / 32, head = blockIdx.y * SIZE;
  const int first = blockIdx.x * ROWS, row = min(first + warp, rows - 1);
  Column* key = (Column*)shared_memory();
  Column *error = key + SIZE, *before = error + SIZE, *active = before + HIDDEN;
  projected += row * PROJECTED;
  state += blockIdx.y * STATE;
  release_dependents();
  await_inputs();

  direction(projected + WIDTH + head, bias + WIDTH + head, turns, key);
  apply<SIZE, HIDDEN>(state, key, before);
  for (int i = lane; i < HIDDEN; i += 32) active[i].at[warp] = gelu(before[i].at[warp]);
  apply<HIDDEN, SIZE>(state + SECOND, active, error);

  const float factor = standardise(error);
  const auto pull = [&](int i) {
    const float value = projected[2 * WIDTH + head + i] + bias[2 * WIDTH + head + i];
    const float read = key[i].at[warp] + error[i].at[warp] * gain[head + i] + shift[head + i];
    return gain[head + i] * (read - value);
  };
  float sum = 0, along = 0, together = 0;
  for (int i = lane; i < SIZE; i += 32) {
    sum += pull(i);
    along += pull(i) * error[i].at[warp];
  }
  for (int other = lane; other < rows; other += 32) together += groups[other] == groups[row];
  sum = sum_lanes<32>(sum) * (1.0f / SIZE);
  along = sum_lanes<32>(along) * (1.0f / SIZE);
  const float logit = projected[3 * WIDTH + blockIdx.y] + bias[3 * WIDTH + blockIdx.y];
  const float rate = __fdividef(gated(BASE_RATE, logit), SIZE * sum_lanes<32>(together));
  for (int i = lane; i < SIZE; i += 32) {
    error[i].at[warp] = rate * factor * (pull(i) - sum - error[i].at[warp] * along);
  }
  __syncthreads();

  for (int unit = threadIdx.x; unit < HIDDEN; unit += THREADS) {
    Column sums = {};
#pragma unroll 16
    for (int i = 0; i < SIZE; i++) add(sums, error[i], state[SECOND + unit * SIZE + i]);
#pragma unroll
    for (int other = 0; other < ROWS; other++) {
      if (first + other >= rows) break;
      float* note = notes + note_of(first + other);
      note[GRADIENT_1 + unit] = sums.at[other] * gelu_slope(before[unit].at[other]);
      note[ACTIVE + unit] = active[unit].at[other];
    }
  }
  for (int i = lane; i < SIZE && first + warp < rows; i += 32) {
    notes[note_of(row) + KEY + i] = key[i].at[warp];
    notes[note_of(row) + GRADIENT_2 + i] = error[i].at[warp];
  }
}
