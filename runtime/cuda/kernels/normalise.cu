// All that lies between two branches, with a block for each row:
//
//   residual = source[source_rows[row]] + gate * (sum of the branch's PARTS + bias)
//   output   = normalised(residual) * scale + shift
//
// `source_rows`, `bias`, `gate`, `scale` and `shift` may be null. Columns from WIDTH to PITCH hold
// zeros. With a NORM_TIME_PITCH, a row's scale and shift lie `times[row]` such pitches on, and
// likewise its gate with a GATE_TIME_PITCH.

constexpr float EPSILON = 1e-6f;
using Values = Run<float, VALUES>;

// `sums` has room for each warp's, and serves one call only.
__device__ inline float mean_of_row(float value, float* sums) {
  const int lane = threadIdx.x % 32;
  value = sum_lanes<32>(value);
  if (lane == 0) sums[threadIdx.x / 32] = value;
  __syncthreads();
  return sum_lanes<32>(lane < THREADS / 32 ? sums[lane] : 0) * (1.0f / WIDTH);
}

__device__ inline Values load_or(const float* vector, int column, float absent) {
  Values values;
#pragma unroll
  for (int i = 0; i < VALUES; i++) values.at[i] = absent;
  if (vector && column < PITCH) values = load<F32, VALUES>(vector, column);
  return values;
}

extern "C" __global__ void __launch_bounds__(THREADS, 1)
normalise(const float* source, const int* source_rows, const void* branch, const float* bias,
          const float* gate, float* residual, const float* scale, const float* shift, const int* times,
          void* output, float to_stored) {
  const int row = blockIdx.x, column = threadIdx.x * VALUES, index = row * PITCH + column;
  release_dependents();
  if (NORM_TIME_PITCH || GATE_TIME_PITCH) {
    await_inputs();
    if (GATE_TIME_PITCH) gate += times[row] * GATE_TIME_PITCH;
    if (NORM_TIME_PITCH) scale += times[row] * NORM_TIME_PITCH, shift += times[row] * NORM_TIME_PITCH;
  }
  Values added = load_or(bias, column, 0);
  const Values gates = load_or(gate, column, 1);
  const Values scales = load_or(scale, column, 1), shifts = load_or(shift, column, 0);
  await_inputs();

  Values x = {};
  if (column < PITCH) {
    x = load<F32, VALUES>(source, (source_rows ? source_rows[row] : row) * PITCH + column);
#pragma unroll
    for (int part = 0; part < PARTS; part++) {
      add(added, load<BRANCH, VALUES>(branch, part * gridDim.x * PITCH + index));
    }
#pragma unroll
    for (int i = 0; i < VALUES; i++) x.at[i] += gates.at[i] * added.at[i];
    store<F32>(residual, index, x, 1);
  }

  float* sums = (float*)shared_memory();
  if (CENTRED) {
    float sum = 0;
#pragma unroll
    for (int i = 0; i < VALUES; i++) sum += x.at[i];
    const float mean = mean_of_row(sum, sums + 32);
#pragma unroll
    for (int i = 0; i < VALUES; i++) x.at[i] = column + i < WIDTH ? x.at[i] - mean : 0;
  }
  float squares = 0;
#pragma unroll
  for (int i = 0; i < VALUES; i++) squares += x.at[i] * x.at[i];
  const float factor = rsqrtf(mean_of_row(squares, sums) + EPSILON);
#pragma unroll
  for (int i = 0; i < VALUES; i++) x.at[i] = x.at[i] * factor * scales.at[i] + shifts.at[i];
  if (column < PITCH) store<OUTPUT>(output, index, x, to_stored);
}
