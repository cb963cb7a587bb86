// A small fp32 layer. A block makes 32 outputs of one row, and its WARPS warps share the inputs.
// `weight` is [INPUTS, OUTPUTS], and a BIAS_PITCH of zero gives all rows one bias.

extern "C" __global__ void __launch_bounds__(32 * WARPS, 1)
dense(const float* input, const float* weight, const float* bias, float* output) {
  const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
  const int row = blockIdx.y, column = blockIdx.x * 32 + lane;
  release_dependents();
  await_inputs();

  float sum = 0;
  if (column < OUTPUTS) {
#pragma unroll 32
    for (int i = warp; i < INPUTS; i += WARPS) {
      sum += input[row * INPUT_PITCH + i] * weight[i * OUTPUTS + column];
    }
  }
  float* sums = (float*)shared_memory();
  sums[threadIdx.x] = sum;
  __syncthreads();
  if (warp > 0 || column >= OUTPUTS) return;

  sum += bias[row * BIAS_PITCH + column];
#pragma unroll
  for (int other = 1; other < WARPS; other++) sum += sums[other * 32 + lane];
  output[row * OUTPUT_PITCH + column] = SILU ? gated(sum, sum) : sum;
}
