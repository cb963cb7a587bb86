// A mixture's router, with a block for each row: the two likeliest experts share it, by their
// softmax. Ties go to the lower index. The shares are also written to the pass's output.

extern "C" __global__ void __launch_bounds__(THREADS, 1)
route(const float* input, const float* weight, float* shares, float* output) {
  const int row = blockIdx.x, lane = threadIdx.x % 32, own = threadIdx.x;
  float* logits = (float*)shared_memory();
  release_dependents();
  await_inputs();

  for (int expert = threadIdx.x / 32; expert < EXPERTS; expert += THREADS / 32) {
    float sum = 0;
#pragma unroll 8
    for (int i = lane; i < PITCH; i += 32) sum += input[row * PITCH + i] * weight[expert * PITCH + i];
    sum = sum_lanes<32>(sum);
    if (lane == 0) logits[expert] = sum;
  }
  __syncthreads();
  if (own >= EXPERTS) return;

  int best = 0, second = -1;
  for (int expert = 1; expert < EXPERTS; expert++) {
    if (logits[expert] > logits[best]) {
      second = best;
      best = expert;
    } else if (second < 0 || logits[expert] > logits[second]) {
      second = expert;
    }
  }
  const float lead = logits[own] - logits[own == best ? second : best];
  const float share = own == best || own == second ? gated(1, lead) : 0;
  shares[row * EXPERTS + own] = share;
  output[row * OUTPUT_PITCH + own] = share;
}
