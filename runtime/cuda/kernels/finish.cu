// Applies an ending to the bf16 result of a cuBLASLt product.

extern "C" __global__ void __launch_bounds__(THREADS)
finish(const void* product, int rows, void* output, void* cache, const float* table,
       const int* positions, float to_stored) {
  const Destination to = {output, cache, table, positions, to_stored};
  const int first = (blockIdx.x * RUNS * THREADS + threadIdx.x) * 8;
  release_dependents();
  await_inputs();

  // All loads come before any store, so that they are in flight together.
  Run<float, 8> values[RUNS], looked_up[RUNS];
#pragma unroll
  for (int run = 0; run < RUNS; run++) {
    const int index = min(first + run * THREADS * 8, rows * COLUMNS - 8);
    values[run] = load<BF16, 8>(product, index);
    looked_up[run] = look_up(to, index / COLUMNS, index % COLUMNS);
  }
#pragma unroll
  for (int run = 0; run < RUNS; run++) {
    const int index = first + run * THREADS * 8;
    if (index >= rows * COLUMNS) return;
    end(to, index / COLUMNS, index % COLUMNS, values[run], looked_up[run]);
  }
}
