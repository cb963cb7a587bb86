// Joins the PARTS of a split attention: each part's mean counts as much as its keys weighed.

extern "C" __global__ void __launch_bounds__(THREADS, 1)
merge(const void* means, const float* log_totals, int count, void* output, float to_stored) {
  const int index = (blockIdx.x * THREADS + threadIdx.x) * 8;
  release_dependents();
  await_inputs();
  if (index >= count * HEAD) return;

  float logs[PARTS];
  Run<float, 8> parts[PARTS];
#pragma unroll
  for (int part = 0; part < PARTS; part++) {
    logs[part] = log_totals[part * count + index / HEAD];
    parts[part] = load<BF16, 8>(means, part * count * HEAD + index);
  }
  float peak = logs[0], total = 0;
#pragma unroll
  for (int part = 1; part < PARTS; part++) peak = fmaxf(peak, logs[part]);
#pragma unroll
  for (int part = 0; part < PARTS; part++) total += power_of_two(logs[part] - peak);

  Run<float, 8> mean = {};
#pragma unroll
  for (int part = 0; part < PARTS; part++) {
    add(mean, parts[part], __fdividef(power_of_two(logs[part] - peak), total));
  }
  store<OUTPUT>(output, index, mean, to_stored);
}
