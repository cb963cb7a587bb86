// Number formats, and runs of values that move in one instruction.

// `__launch_bounds__(THREADS, 1)` on a short kernel lets the assembler spend registers on having
// all its loads in flight at once.

// A format is named by its size in bytes.
constexpr int F32 = 4, BF16 = 2, E4M3 = 1;
constexpr unsigned WHOLE_WARP = 0xffffffffu;
constexpr float LOG2_E = 1.4426950408889634f;

template <class T, int N>
struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) Run {
  T at[N];
};

__device__ inline float low_bf16(unsigned pair) { return __uint_as_float(pair << 16); }
__device__ inline float high_bf16(unsigned pair) { return __uint_as_float(pair & 0xffff0000u); }

// N values of an F32 or BF16 array, from an index that is a multiple of N.
template <int FORMAT, int N>
__device__ inline Run<float, N> load(const void* array, int index) {
  if constexpr (FORMAT == F32) {
    return *(const Run<float, N>*)((const float*)array + index);
  } else {
    const auto pairs = *(const Run<unsigned, N / 2>*)((const unsigned short*)array + index);
    Run<float, N> values;
#pragma unroll
    for (int i = 0; i < N / 2; i++) {
      values.at[2 * i] = low_bf16(pairs.at[i]);
      values.at[2 * i + 1] = high_bf16(pairs.at[i]);
    }
    return values;
  }
}

// Only E4M3 is scaled: by `to_stored`, the inverse of the next product's input scale.
template <int FORMAT, int N>
__device__ inline void store(void* array, int index, const Run<float, N>& values, float to_stored,
                             bool wanted = true) {
  if constexpr (FORMAT == F32) {
    if (wanted) *(Run<float, N>*)((float*)array + index) = values;
  } else if constexpr (FORMAT == BF16) {
    Run<unsigned, N / 2> pairs;
#pragma unroll
    for (int i = 0; i < N / 2; i++) pairs.at[i] = pack_bf16(values.at[2 * i], values.at[2 * i + 1]);
    if (wanted) *(Run<unsigned, N / 2>*)((unsigned short*)array + index) = pairs;
  } else {
    Run<unsigned, N / 4> quads;
#pragma unroll
    for (int i = 0; i < N / 4; i++) {
      const float* four = values.at + 4 * i;
      quads.at[i] = pack_e4m3(four[0] * to_stored, four[1] * to_stored) |
                    (unsigned)pack_e4m3(four[2] * to_stored, four[3] * to_stored) << 16;
    }
    if (wanted) *(Run<unsigned, N / 4>*)((unsigned char*)array + index) = quads;
  }
}

template <int N>
__device__ inline void add(Run<float, N>& sums, const Run<float, N>& values, float weight = 1) {
#pragma unroll
  for (int i = 0; i < N; i++) sums.at[i] += weight * values.at[i];
}

// The sum over each aligned group of LANES lanes, in all of them.
template <int LANES>
__device__ inline float sum_lanes(float value) {
#pragma unroll
  for (int step = 1; step < LANES; step *= 2) value += __shfl_xor_sync(WHOLE_WARP, value, step);
  return value;
}

// x times the logistic function of `argument`.
__device__ inline float gated(float x, float argument) {
  return __fdividef(x, 1 + power_of_two(-LOG2_E * argument));
}

// The tanh form of GELU, since 1 + tanh(u) is twice the logistic function of 2u.
constexpr float GELU_SCALE = 1.5957691216057308f, GELU_CUBIC = 0.044715f;
__device__ inline float gelu(float x) {
  constexpr float LINEAR = -LOG2_E * GELU_SCALE;
  return x * reciprocal(1 + power_of_two(x * (LINEAR + LINEAR * GELU_CUBIC * (x * x))));
}
