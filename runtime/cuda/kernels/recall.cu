// Reads the memory as each row's own group has just updated it.
//
// The updated weights are never formed. Reading through them equals reading through the old ones,
// less each gradient of the group, weighed by how alike its input is to ours.

// `begin` to `end` are the rows that can share a group with one of this block's.
template <int IN, int OUT, int INPUT, int GRADIENT>
__device__ inline void correct(const float* notes, const int* groups, int group, int begin, int end,
                               const Column* in, Column* likeness, Column* out) {
  const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
  for (; begin < end; begin += 32) {
    float alike = 0;
    if (begin + lane < end && groups[begin + lane] == group) {
      // The bias sees an input of one.
      alike = 1;
      const float* other = notes + note_of(begin + lane) + INPUT;
#pragma unroll 16
      for (int i = 0; i < IN; i++) alike += in[i].at[warp] * other[i];
    }
    likeness[lane].at[warp] = alike;
    __syncthreads();
    for (int output = threadIdx.x; output < OUT; output += THREADS) {
      Column sums = out[output];
#pragma unroll 8
      for (int j = 0; j < min(32, end - begin); j++) {
        add(sums, likeness[j], -notes[note_of(begin + j) + GRADIENT + output]);
      }
      out[output] = sums;
    }
    __syncthreads();
  }
}

extern "C" __global__ void __launch_bounds__(THREADS, 1)
recall(const float* projected, const float* bias, const float* turns, const int* groups, int rows,
       const float* state, const float* gain, const float* shift, const float* notes,
       float* output) {
  const int lane = threadIdx.x % 32, warp = threadIdx.x / 32, head = blockIdx.y * SIZE;
  const int first = blockIdx.x * ROWS, row = min(first + warp, rows - 1);
  Column* query = (Column*)shared_memory();
  Column *read = query + SIZE, *active = read + SIZE, *likeness = active + HIDDEN;
  state += blockIdx.y * STATE;
  release_dependents();
  await_inputs();

  // A group's rows are neighbours.
  int begin = first, end = min(first + ROWS, rows);
  while (begin > 0 && groups[begin - 1] == groups[begin]) begin--;
  while (end < rows && groups[end] == groups[end - 1]) end++;

  direction(projected + row * PROJECTED + head, bias + head, turns, query);
  apply<SIZE, HIDDEN>(state, query, active);
  correct<SIZE, HIDDEN, KEY, GRADIENT_1>(notes, groups, groups[row], begin, end, query, likeness,
                                         active);
  for (int i = lane; i < HIDDEN; i += 32) active[i].at[warp] = gelu(active[i].at[warp]);
  apply<HIDDEN, SIZE>(state + SECOND, active, read);
  correct<HIDDEN, SIZE, ACTIVE, GRADIENT_2>(notes, groups, groups[row], begin, end, active,
                                            likeness, read);
  standardise(read);
  for (int i = lane; i < SIZE && first + warp < rows; i += 32) {
    output[row * PITCH + head + i] =
        query[i].at[warp] + read[i].at[warp] * gain[head + i] + shift[head + i];
  }
}
