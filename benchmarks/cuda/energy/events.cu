// Micro-benchmarks that each repeat one kind of event, to fit the energy model's costs on.
//
//   ./events [--measure SETTLE_S UPDATES]      without --measure, each is launched once, for a profiler to count
//
// Operands are random, since power depends on how many bits change.
#include <cuda_fp16.h>

#include <cstring>
#include <optional>

#include "meter.h"

constexpr int CHAINS = 8, BLOCK = 256;
constexpr unsigned WORDS = 1 << 27;

struct Work {
  const unsigned* random;
  unsigned* out;
  int trips, lanes;
  unsigned stride, span;  // in elements: between lanes, and of the memory that is walked
};

__device__ unsigned thread() { return blockIdx.x * blockDim.x + threadIdx.x; }
__device__ unsigned drawn(Work work, int k) { return work.random[(thread() + k * 1031) % 65536]; }
__device__ float fraction(unsigned bits) { return int(bits) * 0x1p-31f; }

// Each kind has a value, a way to draw one, and the step that it repeats.
#define KIND(Name, Type, draw, step)                                                \
  struct Name {                                                                     \
    using T = Type;                                                                 \
    __device__ static T from(unsigned bits) { return draw; }                        \
    __device__ static T next(T x, T a, T b, int round) { return step; }             \
  }
__device__ float approximate_rsqrt(float x) {
  asm volatile("rsqrt.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}
__device__ unsigned logic(unsigned x, unsigned a, unsigned b) {
  asm volatile("lop3.b32 %0, %0, %1, %2, 0x96;" : "+r"(x) : "r"(a), "r"(b));
  return x;
}
KIND(Fma, float, fraction(bits), x * a + b);
KIND(AddMultiply, float, fraction(bits), round % 2 ? __fadd_rn(x, b) : __fmul_rn(x, a));
KIND(Double, double, fraction(bits) / 1.0000003, x * a + b);
KIND(Half, half2, __floats2half2_rn(fraction(bits), fraction(bits << 16)), __hfma2(x, a, b));
KIND(Integer, unsigned, bits, round % 2 ? logic(x, a, b) : __funnelshift_l(x, a, 7));
KIND(Index, unsigned, bits % 1024, round % 2 ? logic(x, a, b) : min(x, a));
KIND(Multiply, unsigned, bits | 1, x * a + b);
KIND(Special, float, fabsf(fraction(bits)), round % 2 ? approximate_rsqrt(x) : x + a);
KIND(Shuffle, unsigned, bits, __shfl_xor_sync(~0u, x, 1 + round));

template <class Kind, int WIDTH = CHAINS, int ROUNDS = 16>
__global__ void arithmetic(Work work) {
  typename Kind::T x[WIDTH], a[WIDTH], b[WIDTH];
  for (int k = 0; k < WIDTH; k++)
    x[k] = Kind::from(drawn(work, k)), a[k] = Kind::from(drawn(work, 8 + k)), b[k] = Kind::from(drawn(work, 16 + k));
  if (threadIdx.x % 32 >= work.lanes) return;
#pragma unroll 1
  for (int trip = 0; trip < work.trips; trip++)
#pragma unroll
    for (int round = 0; round < ROUNDS; round++)
#pragma unroll
      for (int k = 0; k < WIDTH; k++) x[k] = Kind::next(x[k], a[k], b[k], round);
  for (int k = 0; k < WIDTH; k++) reinterpret_cast<typename Kind::T*>(work.out)[k * 65536 + thread() % 65536] = x[k];
}

__global__ void tensor(Work work) {
  unsigned in[12];
  float sums[4][4] = {};
  for (int k = 0; k < 12; k++) in[k] = drawn(work, k) & 0xb7ffb7ff;  // pairs of halves below 1
#pragma unroll 4
  for (int trip = 0; trip < work.trips; trip++)
#pragma unroll
    for (int k = 0; k < 4; k++)
      asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
                   : "+f"(sums[k][0]), "+f"(sums[k][1]), "+f"(sums[k][2]), "+f"(sums[k][3])
                   : "r"(in[k / 2 * 4]), "r"(in[k / 2 * 4 + 1]), "r"(in[k / 2 * 4 + 2]), "r"(in[k / 2 * 4 + 3]),
                     "r"(in[8 + k % 2 * 2]), "r"(in[9 + k % 2 * 2]));
  for (int k = 0; k < 16; k++) work.out[k * 65536 + thread() % 65536] = __float_as_uint(sums[k / 4][k % 4]);
}

__device__ unsigned folded(unsigned value) { return value; }
__device__ unsigned folded(uint4 value) { return value.x ^ value.y ^ value.z ^ value.w; }

template <class T, bool STORE = false>
__global__ void shared(Work work) {
  __shared__ T cells[1024];
  unsigned* words = reinterpret_cast<unsigned*>(cells);
  for (int k = threadIdx.x; k < sizeof cells / 4; k += blockDim.x) words[k] = work.random[k];
  __syncthreads();
  unsigned sum = 0, values[CHAINS];
  for (int k = 0; k < CHAINS; k++) values[k] = drawn(work, k);
#pragma unroll 1
  for (int trip = 0; trip < work.trips; trip++) {
    int at = (threadIdx.x * work.stride + trip * 32) % 512;
#pragma unroll
    for (int k = 0; k < 16; k++)
      if (STORE) static_cast<volatile unsigned*>(words)[at + k * 32] = values[k % CHAINS];
      else sum ^= folded(T(cells[at + k * 32]));
  }
  work.out[thread()] = sum;
}

// Every block reads the same few kilobytes, which stay in L1.
template <class T>
__global__ void cached(Work work) {
  unsigned sum = 0;
#pragma unroll 1
  for (int trip = 0; trip < work.trips; trip++) {
    const T* at = reinterpret_cast<const T*>(work.random) + (threadIdx.x * work.stride + trip * 32) % 1024;
#pragma unroll
    for (int k = 0; k < 16; k++) sum ^= folded(T(at[k * 32]));
  }
  work.out[thread()] = sum;
}

// The span decides whether this stays in L2 or goes to DRAM.
template <bool READ, bool WRITE>
__global__ void streaming(Work work) {
  uint4 value{drawn(work, 0), drawn(work, 1), drawn(work, 2), drawn(work, 3)};
  unsigned sum = 0;
#pragma unroll 4
  for (int trip = 0; trip < work.trips; trip++) {
    unsigned at = (thread() + trip * gridDim.x * blockDim.x) & (work.span - 1);
    if (READ) value = __ldcg(reinterpret_cast<const uint4*>(work.random) + at), sum ^= folded(value);
    if (WRITE) __stcg(reinterpret_cast<uint4*>(work.out) + at, value);
  }
  work.out[thread()] = sum;
}

// Warps that mostly wait: each load's address comes from the last.
__global__ void waiting(Work work) {
  unsigned at = thread() / 32;
#pragma unroll 4
  for (int trip = 0; trip < work.trips; trip++) at = __ldcg(work.random + ((at + trip) & (work.span - 1)));
  work.out[thread()] = at;
}

struct Benchmark {
  const char* name;
  void (*kernel)(Work);
  int blocks, threads, trips, lanes = 32;
  unsigned stride = 1, span = 0;
};

std::vector<Benchmark> benchmarks(int sms) {
  const int full = 4 * sms;
  const unsigned in_l2 = 1 << 19, in_dram = WORDS / 4;
  return {
      {"one_warp", arithmetic<Fma, 1, 128>, 1, 32, 2000},
      {"one_warp_on_a_quarter", arithmetic<Fma, 1, 128>, sms / 4, 32, 2000},
      {"one_warp_on_each", arithmetic<Fma, 1, 128>, sms, 32, 2000},
      {"four_warps_on_each", arithmetic<Fma, 1, 128>, sms, 128, 2000},
      {"waiting_on_a_quarter", waiting, sms / 4, 128, 4000, 32, 1, 1 << 20},
      {"waiting_on_each", waiting, sms, 128, 4000, 32, 1, 1 << 20},
      {"fp32", arithmetic<Fma>, full, BLOCK, 1000},
      {"fp32_on_a_half", arithmetic<Fma>, sms / 2, 1024, 1000},
      {"fp32_16_lanes", arithmetic<Fma>, full, BLOCK, 1000, 16},
      {"fp32_1_lane", arithmetic<Fma>, full, BLOCK, 1000, 1},
      {"fp32_add_multiply", arithmetic<AddMultiply>, full, BLOCK, 1000},
      {"short_loop", arithmetic<Fma, 1, 1>, full, BLOCK, 20000},
      {"fp64", arithmetic<Double>, sms * 2, BLOCK, 1000},
      {"fp16", arithmetic<Half>, full, BLOCK, 1000},
      {"integer", arithmetic<Integer>, full, BLOCK, 500},
      {"integer_small", arithmetic<Index>, full, BLOCK, 500},
      {"multiply", arithmetic<Multiply>, full, BLOCK, 500},
      {"special_function", arithmetic<Special>, full, BLOCK, 250},
      {"shuffle", arithmetic<Shuffle>, full, BLOCK, 250},
      {"tensor", tensor, sms, 128, 10000},
      {"shared", shared<unsigned>, full, BLOCK, 2000},
      {"shared_conflicts", shared<unsigned>, full, BLOCK, 500, 32, 8},
      {"shared_broadcast", shared<unsigned>, full, BLOCK, 2000, 32, 0},
      {"shared_wide", shared<uint4>, full, BLOCK, 500},
      {"shared_store", shared<unsigned, true>, full, BLOCK, 2000},
      {"l1", cached<unsigned>, full, BLOCK, 2000},
      {"l1_scattered", cached<unsigned>, full, BLOCK, 500, 32, 9},
      {"l1_broadcast", cached<unsigned>, full, BLOCK, 2000, 32, 0},
      {"l1_wide", cached<uint4>, full, BLOCK, 500},
      {"l2_read", streaming<true, false>, full, BLOCK, 1000, 32, 1, in_l2},
      {"l2_write", streaming<false, true>, full, BLOCK, 1000, 32, 1, in_l2},
      {"dram_read", streaming<true, false>, 2 * full, BLOCK, 496, 32, 1, in_dram},
      {"dram_write", streaming<false, true>, 2 * full, BLOCK, 496, 32, 1, in_dram},
      {"dram_copy", streaming<true, true>, 2 * full, BLOCK, 248, 32, 1, in_dram},
  };
}

int main(int count, char** words) {
  std::optional<Meter> meter;
  auto report = [](const char* name, Reading reading) { printf("%s,", name), reading.print(), puts(""), fflush(stdout); };
  if (count > 3 && !strcmp(words[1], "--measure")) {
    meter.emplace(atof(words[2]), atoi(words[3]));
    printf("benchmark,%s\n", Reading::COLUMNS);
  }
  std::vector<unsigned> bits(WORDS);
  std::generate(bits.begin(), bits.end(), [state = 1ull]() mutable {
    return (state = state * 6364136223846793005ull + 1442695040888963407ull) >> 32;
  });
  unsigned *random = on_device(bits), *out = on_device(bits);
  if (meter) report("idle", meter->watch());
  for (const Benchmark& each : benchmarks(sm_count())) {
    auto launch = [&](cudaStream_t stream) {
      each.kernel<<<each.blocks, each.threads, 0, stream>>>({random, out, each.trips, each.lanes, each.stride, each.span});
      CHECK(cudaGetLastError());
    };
    launch(nullptr);
    CHECK(cudaDeviceSynchronize());
    if (meter) report(each.name, meter->repeating(launch));
  }
}
