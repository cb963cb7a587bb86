// What becomes of eight neighbouring columns of a product, whichever kernel multiplied them.
// The weights' rows were ordered on upload so that values that belong together are neighbours.

constexpr int KEEP = 0, GELU = 1, GATED_GELU = 2, ROTATE = 3, ROUTED_GELU = 4;

struct Destination {
  void* output;
  // ROTATE: [rows, a key then a value].
  void* cache;
  // GELU: the bias. ROTATE: [positions, HEAD / 2, cos then sin].
  // ROUTED_GELU: [rows, experts], the share of each expert's HEAD columns.
  const float* table;
  // ROTATE: null where a row's position is its index.
  const int* positions;
  float to_stored;
};

// What `end` needs from the table. It is a call of its own so that it can be made early.
__device__ inline Run<float, 8> look_up(const Destination& to, int row, int column) {
  if (ENDING == GELU) return load<F32, 8>(to.table, column);
  if (ENDING == ROUTED_GELU) return {to.table[row * (COLUMNS / HEAD) + column / HEAD]};
  if (ENDING != ROTATE) return {};
  return load<F32, 8>(to.table, (to.positions ? to.positions[row] : row) * HEAD + column % HEAD);
}

// The columns are a key, a value, QUERIES columns of queries, then padding.
__device__ inline void rotate(const Destination& to, int row, int column, Run<float, 8> values,
                              const Run<float, 8>& turns, bool inside) {
  if (column / HEAD != 1) {
#pragma unroll
    for (int i = 0; i < 8; i += 2) {
      const float a = values.at[i], b = values.at[i + 1], cos = turns.at[i], sin = turns.at[i + 1];
      values.at[i] = a * cos - b * sin;
      values.at[i + 1] = b * cos + a * sin;
    }
  }
  const bool is_cached = column < 2 * HEAD;
  const int index = is_cached ? row * 2 * HEAD + column : row * QUERIES + column - 2 * HEAD;
  inside &= column < 2 * HEAD + QUERIES;
  store<BF16>(is_cached ? to.cache : to.output, index, values, 1, inside);
}

// Nothing is stored unless the columns are `inside` the product.
__device__ inline void end(const Destination& to, int row, int column, Run<float, 8> values,
                           const Run<float, 8>& looked_up, bool inside = true) {
  const int index = row * COLUMNS + column;
  if constexpr (ENDING == KEEP) {
    store<OUTPUT>(to.output, index, values, to.to_stored, inside);
  } else if constexpr (ENDING == GELU) {
    add(values, looked_up);
#pragma unroll
    for (int i = 0; i < 8; i++) values.at[i] = gelu(values.at[i]);
    store<OUTPUT>(to.output, index, values, to.to_stored, inside);
  } else if constexpr (ENDING == GATED_GELU || ENDING == ROUTED_GELU) {
    const float share = ENDING == ROUTED_GELU ? looked_up.at[0] : 1;
    Run<float, 4> hidden;
#pragma unroll
    for (int i = 0; i < 4; i++) {
      hidden.at[i] = share * gelu(values.at[2 * i]) * values.at[2 * i + 1];
    }
    store<OUTPUT>(to.output, index / 2, hidden, to.to_stored, inside);
  } else {
    rotate(to, row, column, values, looked_up, inside);
  }
}
