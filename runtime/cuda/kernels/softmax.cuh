// A softmax that is built up tile by tile, for 16 queries and sums of EIGHTS times eight columns.
// Each lane has a share of two of the queries: `lane / 4`, and the one 8 below.

template <int EIGHTS>
struct Softmax {
  float sums[EIGHTS][4] = {};
  // Finite, so that a tile of hidden keys gives weights of zero and no NaN.
  float peaks[2] = {-1e30f, -1e30f};
  float totals[2] = {};
  float shrink[2];

  // Turns logits into weights relative to each query's peak so far. `rescale` must follow.
  __device__ void weigh(float (&logits)[TILE / 8][4], float to_exponent) {
#pragma unroll
    for (int row = 0; row < 2; row++) {
      float peak = logits[0][2 * row];
#pragma unroll
      for (int j = 1; j < TILE / 4; j++) peak = fmaxf(peak, logits[j / 2][2 * row + j % 2]);
      peak = fmaxf(peak, __shfl_xor_sync(WHOLE_WARP, peak, 1));
      peak = fmaxf(peak, __shfl_xor_sync(WHOLE_WARP, peak, 2));
      peak = fmaxf(peak * to_exponent, peaks[row]);
      shrink[row] = power_of_two(peaks[row] - peak);
      peaks[row] = peak;
      totals[row] *= shrink[row];
#pragma unroll
      for (int j = 0; j < TILE / 4; j++) {
        float& logit = logits[j / 2][2 * row + j % 2];
        logit = power_of_two(logit * to_exponent - peak);
        totals[row] += logit;
      }
    }
  }

  // Brings the sums to the new peaks.
  __device__ void rescale() {
    // Peaks soon stop rising, and this is as many instructions as the products are.
    if (!__any_sync(WHOLE_WARP, shrink[0] != 1 || shrink[1] != 1)) return;
#pragma unroll
    for (int i = 0; i < 4 * EIGHTS; i++) sums[i / 4][i % 4] *= shrink[i % 4 / 2];
  }

  // Completes one query's total, and gives what turns its sums into means.
  __device__ float close(int row) {
    totals[row] = sum_lanes<4>(totals[row]);
    // A part may hold no key that a query sees. A NaN must still come through.
    return totals[row] == 0 ? 0 : __fdividef(1, totals[row]);
  }

  __device__ float log_total(int row) const { return peaks[row] + __log2f(totals[row]); }
};

// The weights of keys 16 j to 16 j + 15, as a product's first operand.
__device__ inline void pack_weights(unsigned (&a)[4], const float (&weights)[TILE / 8][4], int j) {
#pragma unroll
  for (int i = 0; i < 4; i++) {
    const float* pair = weights[2 * j + i / 2] + i % 2 * 2;
    a[i] = pack_bf16(pair[0], pair[1]);
  }
}

// Whether the groups hide a key from a token.
__device__ inline bool is_hidden(const int* groups, int fixed_keys, int token, int key) {
  if (!GROUPED) return false;
  const bool is_stranger = groups[key < fixed_keys ? key : token] != groups[token];
  return is_stranger | (BLIND && key >= fixed_keys && groups[token] < 0);
}
