// The force kernels of both codes. Compile with -DFLUSH=0 -ftz=false, and with -DFLUSH=1 -ftz=true.
#include <utility>

#include "nbody.h"

template <class Real>
static __constant__ Problem<Real> fixed;

template <int SWITCHES, class Real>
struct Pull {
  Real x, y, z, distance2, mass;

  __device__ Pull(const Body<Real>& on, const Body<Real> from, Real softening2)
      : x(from.x - on.x), y(from.y - on.y), z(from.z - on.z), mass(from.mass) {
    distance2 = x * x + (y * y + (z * z + softening2));
  }

  __device__ void add_to(Body<Real>& sum) const {
    Real inverse = SWITCHES & RSQRT ? rsqrt(distance2) : 1 / sqrt(distance2);
    Real scale = mass * inverse * inverse * inverse;
    sum.x += x * scale, sum.y += y * scale, sum.z += z * scale;
  }
};

template <int SWITCHES, class Real>
__global__ void __launch_bounds__(TILE) all_pairs(const Problem<Real> passed) {
  const Problem<Real>& problem = SWITCHES & CONST ? fixed<Real> : passed;
  __shared__ Body<Real> staged[SWITCHES & SHMEM ? TILE : 1];
  const int bodies = problem.bodies, index = blockIdx.x * TILE + threadIdx.x;
  const Body<Real> mine = problem.nodes[min(index, bodies - 1)];
  Body<Real> sum{};

  for (int first = blockIdx.y * TILE; first < bodies; first += gridDim.y * TILE) {
    if (SWITCHES & SHMEM) {
      __syncthreads();
      if (first + threadIdx.x < bodies) staged[threadIdx.x] = problem.nodes[first + threadIdx.x];
      __syncthreads();
    }
    auto add_tile = [&](int count) {
#pragma unroll(SWITCHES & UNROLL ? 8 : 1)
      for (int k = 0; k < count; k++)
        Pull<SWITCHES, Real>(mine, SWITCHES & SHMEM ? staged[k] : problem.nodes[first + k], problem.softening2)
            .add_to(sum);
    };
    if (SWITCHES & PEEL && first + TILE <= bodies) add_tile(TILE);
    else add_tile(min(TILE, bodies - first));
  }
  if (index < bodies) problem.accelerations[blockIdx.y * bodies + index] = sum;
}

template <int SWITCHES>
__device__ bool all_lanes(bool condition) {
  if (SWITCHES & VOTE) return __all_sync(~0u, condition);
  __shared__ volatile int flags[TREE_BLOCK];
  int all = condition;
#pragma unroll
  for (int distance = 16; distance; distance /= 2) {
    flags[threadIdx.x] = all;
    __syncwarp();
    all &= flags[threadIdx.x ^ distance];
    __syncwarp();
  }
  return all;
}

// A depth-first walk. The stack holds, for each level, the place in `children` of the next node to visit.
template <int SWITCHES, class Real>
struct Walk {
  static constexpr int WALKERS = SWITCHES & WARP ? TREE_BLOCK / 32 : TREE_BLOCK;
  volatile int* stack;
  const volatile Real* reaches2;
  int depth = 0, kept_cursor = 0;  // VOLA keeps the top of the stack in registers
  Real kept_reach2 = 0;

  __device__ void store(int cursor) {
    if (SWITCHES & WARP) __syncwarp();
    if (!(SWITCHES & WARP) || threadIdx.x % 32 == 0) stack[depth * WALKERS] = cursor;
    if (SWITCHES & WARP) __syncwarp();
  }
  __device__ int cursor() const { return SWITCHES & VOLA ? kept_cursor : stack[depth * WALKERS]; }
  __device__ Real reach2() const { return SWITCHES & VOLA ? kept_reach2 : reaches2[depth]; }
  __device__ void move_to(int cursor) {
    if (SWITCHES & VOLA) kept_cursor = cursor;
    else store(cursor);
  }
  __device__ void enter(int cell) {
    move_to(cell * ROW);
    if (SWITCHES & VOLA) kept_reach2 = reaches2[depth];
  }
  __device__ void descend(int cell) {
    if (SWITCHES & VOLA) store(kept_cursor);
    depth++;
    enter(cell);
  }
  __device__ void ascend() {
    depth--;
    if (SWITCHES & VOLA && depth >= 0) kept_cursor = stack[depth * WALKERS], kept_reach2 = reaches2[depth];
  }
};

// With WARP, a warp walks as one and opens a cell if any lane must. Without, each lane walks alone, and the
// lanes agree only on when to stop, which brings them back together after every step.
template <int SWITCHES, class Real>
__global__ void __launch_bounds__(TREE_BLOCK) barnes_hut(const Problem<Real> problem) {
  using Walker = Walk<SWITCHES, Real>;
  __shared__ int stacks[MAX_DEPTH * Walker::WALKERS];
  __shared__ Real reaches2[MAX_DEPTH];
  if (threadIdx.x < MAX_DEPTH)
    reaches2[threadIdx.x] = problem.root_reach2 / Real(1ull << 2 * threadIdx.x) + problem.softening2;
  __syncthreads();

  const int bodies = problem.bodies, thread = blockIdx.x * TREE_BLOCK + threadIdx.x;
  const int place = min(thread, bodies - 1), index = SWITCHES & SORT ? problem.order[place] : place;
  const Body<Real> mine = problem.nodes[index];
  Body<Real> sum{};
  Walker walk{stacks + (SWITCHES & WARP ? threadIdx.x / 32 : threadIdx.x), reaches2};
  walk.enter(0);

  do {
    if (!(SWITCHES & WARP) && walk.depth < 0) continue;
    int cursor = walk.cursor(), child = problem.children[cursor];
    if (child < 0) {
      walk.ascend();
      continue;
    }
    walk.move_to(cursor + 1);
    Pull<SWITCHES, Real> pull(mine, problem.nodes[child], problem.softening2);
    auto is_far = [&] {
      bool far = pull.distance2 >= walk.reach2();
      return SWITCHES & WARP ? all_lanes<SWITCHES>(far) : far;
    };
    if (child < bodies || is_far()) pull.add_to(sum);
    else walk.descend(child - bodies);
  } while (SWITCHES & WARP ? walk.depth >= 0 : !all_lanes<SWITCHES>(walk.depth < 0));
  if (thread < bodies) problem.accelerations[index] = sum;
}

template <class Real, int... REST>
static const void* choose(Code code, int switches, std::integer_sequence<int, REST...>) {
  const void* kernels[][VERSIONS / 2] = {{(const void*)all_pairs<2 * REST + FLUSH, Real>...},
                                         {(const void*)barnes_hut<2 * REST + FLUSH, Real>...}};
  return kernels[code][switches / 2];
}

template <int, class Real>
const void* kernel_of(Code code, int switches, const Problem<Real>& problem) {
  if (cudaMemcpyToSymbol(fixed<Real>, &problem, sizeof problem)) return nullptr;
  return choose<Real>(code, switches, std::make_integer_sequence<int, VERSIONS / 2>());
}

template const void* kernel_of<FLUSH>(Code, int, const Problem<float>&);
template const void* kernel_of<FLUSH>(Code, int, const Problem<double>&);
