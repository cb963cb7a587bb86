
// Stands in for hopper/ptx.cuh, on top of emulator.h.
//
// A tile's destination is NaN from its copy's start until someone waits at its barrier. A team's
// product reads its operands only when it is awaited, so a stage that is given back too early shows.

struct TileMap { const unsigned char* array; long sizes[5], strides[4], tile[5]; };
struct Barrier { int bytes; unsigned char arrivals, pending, phase; };

namespace emulator {

template <> inline constexpr char KIND<TileMap> = 't';

struct TileCopy { unsigned char* to; TileMap map; long start[5]; Barrier* barrier; };
struct TeamProduct {
  float (*sums)[4];
  int eights, value_bytes;
  unsigned long long a, b;
  // Instead of `a`. Then b is transposed.
  const unsigned* registers;
  bool adding;
  int group;
};

static std::vector<TileCopy> tile_copies;
static std::vector<TeamProduct> team_products[MOST_FIBERS];

template <class T>
inline T* in_block(T* own, unsigned block) {
  if (block >= cluster) fail("a block outside the cluster is named");
  return (T*)(shared[block] + ((unsigned char*)own - shared[rank()]));
}

inline long shuffled(long offset) { return offset ^ (offset / 128 % 8 * 16); }

inline void settle(Barrier* barrier, int arrivals, int bytes) {
  if (barrier->pending < arrivals) fail("a barrier has too many arrivals");
  barrier->pending -= arrivals, barrier->bytes += bytes, events++;
  if (!barrier->pending && !barrier->bytes) barrier->pending = barrier->arrivals, barrier->phase++;
}

inline long lines_of(const TileMap& map) { return map.tile[1] * map.tile[2] * map.tile[3] * map.tile[4]; }

inline void land(const TileCopy& copy) {
  const TileMap& map = copy.map;
  for (long line = 0; line < lines_of(map); line++) {
    long offset = 0, rest = line;
    bool inside = true;
    for (int axis = 1; axis < 5; rest /= map.tile[axis++]) {
      const long place = copy.start[axis] + rest % map.tile[axis];
      inside &= place >= 0 && place < map.sizes[axis];
      offset += place * map.strides[axis - 1];
    }
    for (long byte = copy.start[0]; byte < copy.start[0] + 128; byte += 16) {
      unsigned char* to = copy.to + shuffled(line * 128 + byte - copy.start[0]);
      inside && byte < map.sizes[0] ? memcpy(to, map.array + offset + byte, 16) : memset(to, 0, 16);
    }
  }
  in_flight--;
  settle(copy.barrier, 0, -128 * lines_of(map));
}

// One value of an operand in shared memory.
inline float value_at(unsigned long long operand, long offset, int bytes) {
  const unsigned char* at = shared[rank()] + shuffled((operand & 0xffff) * 16 + offset);
  return bytes == 1 ? from_e4m3(*at) : from_bits(*(const unsigned short*)at << 16);
}

template <class Lane>
inline void finish(Lane lane) {
  const TeamProduct& first = lane(0);
  const int bytes = first.value_bytes, depth = 32 / bytes, columns = 8 * first.eights;
  const long panel = (first.b >> 16) * 16;
  float left[16][32], right[32][256], product[16][256] = {};
  for (int k = 0; k < depth; k++) {
    for (int r = 0; r < 16; r++) {
      left[r][k] = first.registers
          ? from_bits(lane(r % 8 * 4 + k % 8 / 2).registers[k / 8 * 2 + r / 8] >> k % 2 * 16 << 16)
          : value_at(first.a, (threadIdx.x / 32 % 4 * 16 + r) * 128 + k * bytes, bytes);
    }
    for (int c = 0; c < columns; c++) {
      const long offset = first.registers ? c / 64 * panel + k * 128 + c % 64 * 2 : c * 128 + k * bytes;
      right[k][c] = value_at(first.b, offset, bytes);
    }
  }
  for (int r = 0; r < 16; r++) {
    for (int k = 0; k < depth; k++) {
      for (int c = 0; c < columns; c++) product[r][c] += left[r][k] * right[k][c];
    }
  }
  for (int i = 0; i < 32; i++) {
    for (int w = 0; w < 4 * first.eights; w++) {
      float& sum = lane(i).sums[w / 4][w % 4];
      sum = (first.adding ? sum : 0) + product[i / 4 + w % 4 / 2 * 8][w / 4 * 8 + i % 4 * 2 + w % 2];
    }
  }
}

inline void start(TeamProduct product) {
  product.group = self().groups;
  team_products[current].push_back(product), in_flight++;
}

}  // namespace emulator

inline void __nanosleep(int) {}
inline bool is_elected() { return threadIdx.x % 32 == 0; }
inline void prefetch_map(const TileMap&) {}
template <int COUNT> inline void shrink_registers() {}
template <int COUNT> inline void grow_registers() {}
template <int N> inline void pin(float (&)[N][4]) {}
inline void begin_products() {}
inline void commit_products() { emulator::self().groups++; }

inline void open_barrier(Barrier* barrier, unsigned char arrivals) { *barrier = {0, arrivals, arrivals, 0}; }
template <int BLOCKS> inline void publish_barriers() { __syncthreads(); }
inline void arrive(Barrier* barrier) { emulator::settle(barrier, 1, 0); }
inline void arrive_at(Barrier* barrier, int block) { arrive(emulator::in_block(barrier, block)); }
inline void arrive_announcing(Barrier* barrier, int bytes) { emulator::settle(barrier, 1, bytes); }

inline void await_phase(Barrier* barrier, int phase) {
  while (barrier->phase % 2 == phase % 2) {
    auto& copies = emulator::tile_copies;
    auto own = copies.begin();
    while (own != copies.end() && own->barrier != barrier) own++;
    if (own == copies.end()) emulator::pause(emulator::POLLING);
    else emulator::land(*own), copies.erase(own);
  }
}

inline void copy_tile(void* to, const TileMap& map, int byte, int row, int outer, Barrier* barrier,
                      unsigned short blocks = 0, bool = false) {
  using namespace emulator;
  if (((unsigned char*)to - shared_memory()) % 1024) fail("a tile is misaligned");
  for (unsigned block = 0; block < 16; block++) {
    if (blocks ? !(blocks >> block & 1) : block != rank()) continue;
    auto* there = in_block((unsigned char*)to, block);
    memset(there, 0xff, 128 * lines_of(map));
    tile_copies.push_back({there, map, {byte, row, 0, 0, outer}, in_block(barrier, block)});
    in_flight++, events++;
  }
}

inline void prefetch_bytes(const void* from, int bytes) {
  if (((size_t)from | bytes) % 16) emulator::fail("a prefetch is misaligned");
  // Guard pages show if it leaves its array.
  const auto* ends = (const volatile char*)from;
  ends[0], ends[bytes - 1];
}

inline unsigned long long operand(const void* lines, int panel_bytes = 16) {
  return ((const unsigned char*)lines - shared_memory()) / 16 | panel_bytes / 16 << 16;
}

template <int BYTES, int EIGHTS>
inline void team_mma(float (&sums)[EIGHTS][4], unsigned long long a, unsigned long long b, bool adding) {
  emulator::start({sums, EIGHTS, BYTES, a, b, nullptr, adding});
}

inline void team_mma_transposed(float (&sums)[32][4], const unsigned (&a)[4], unsigned long long b,
                                bool adding) {
  emulator::start({sums, 32, 2, 0, b, a, adding});
}

template <int PENDING>
inline void await_products() {
  using namespace emulator;
  auto& products = team_products[current];
  while (!products.empty() && products[0].group < self().groups - PENDING) {
    together(products[0], [](auto lane) { finish(lane); });
    products.erase(products.begin()), in_flight--;
  }
}
