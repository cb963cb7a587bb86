// The memory after the step of the rows that write, with a thread for each weight. `spoiled` is set
// if any is not finite.

extern "C" __global__ void __launch_bounds__(THREADS)
stage(const float* notes, const int* writes, int rows, const float* state, float* next,
      int* spoiled) {
  const int index = blockIdx.x * THREADS + threadIdx.x;
  release_dependents();
  await_inputs();
  if (index >= STATE) return;

  const bool second = index >= SECOND;
  const int input = second ? (index - SECOND) / SIZE : index / HIDDEN;
  const int gradient = second ? GRADIENT_2 + (index - SECOND) % SIZE : GRADIENT_1 + index % HIDDEN;
  const bool is_bias = input == (second ? HIDDEN : SIZE);
  float weight = state[blockIdx.y * STATE + index];
  for (int row = 0; row < rows; row++) {
    if (!writes[row]) continue;
    const float* note = notes + note_of(row);
    weight -= (is_bias ? 1 : note[(second ? ACTIVE : KEY) + input]) * note[gradient];
  }
  next[blockIdx.y * STATE + index] = weight;
  if (weight - weight != 0) *spoiled = 1;
}
