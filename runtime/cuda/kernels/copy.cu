// Moves 16-byte pieces between pinned host memory and the device. Unlike the driver's copy, a
// kernel lets the one after it start early.

extern "C" __global__ void copy(const Run<unsigned, 4>* from, Run<unsigned, 4>* to, int pieces) {
  release_dependents();
  await_inputs();
  const int piece = blockIdx.x * blockDim.x + threadIdx.x;
  if (piece < pieces) to[piece] = from[piece];
}
