// Micro-benchmarks behind the H100's GPU file. Prints `name,value,unit` rows.
//
//   nvcc -O3 -std=c++17 --extended-lambda -arch=sm_90 timing.cu -o timing && ./timing
//   ncu --clock-control none --cache-control all --metrics sm__cycles_active.max ./timing cold
//
// The second form times what a kernel pays for starting with flushed caches.
// Do not trust the `interval` rows for DRAM, or for reads of 4 lines from one SM: they imply more bandwidth than
// the card is known to have, for reasons not established. The GPU file takes no figure from them.
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <random>
#include <string>
#include <vector>

#define CHECK(call) \
  if (cudaError_t e = (call)) fprintf(stderr, "%s: %s\n", #call, cudaGetErrorString(e)), exit(1)

constexpr int TRIPS = 64, UNROLL = 64, MAX_BLOCKS = 4096;
__device__ unsigned spans[MAX_BLOCKS];
__device__ unsigned sink;
__constant__ unsigned table[256];
int sms;

// Runs `step` TRIPS x UNROLL times on each of CHAINS independent values, after a pass to warm the caches.
template <int CHAINS, class T, class Step> __global__ void __launch_bounds__(1024) repeat(T seed, Step step) {
  __shared__ unsigned shared[4096];
  for (int i = threadIdx.x; i < 4096; i += blockDim.x) shared[i] = 0;
  T values[CHAINS];
  for (int c = 0; c < CHAINS; c++) values[c] = seed * T(threadIdx.x + c);
  unsigned start = 0;
#pragma unroll 1
  for (int trip = -TRIPS; trip < TRIPS; trip++) {
    if (trip == 0) __syncthreads(), start = clock();
#pragma unroll
    for (int u = 0; u < UNROLL; u++) step(values[u % CHAINS], seed, shared, (trip + TRIPS) * UNROLL + u);
  }
  __syncthreads();
  spans[blockIdx.x] = unsigned(clock()) - start;
  for (int c = 0; c < CHAINS; c++)
    if (values[c] == T(12345)) sink = 1;
}

double mean_span(int blocks) {
  std::vector<unsigned> host(blocks);
  CHECK(cudaGetLastError());
  CHECK(cudaDeviceSynchronize());
  CHECK(cudaMemcpyFromSymbol(host.data(), spans, blocks * sizeof(unsigned)));
  return std::accumulate(host.begin(), host.end(), 0.0) / blocks;
}

void row(const std::string& name, double value, const char* unit) { printf("%s,%.2f,%s\n", name.c_str(), value, unit); }

template <int CHAINS, class T, class Step> double cycles_a_step(int blocks, int threads, T seed, Step step) {
  repeat<CHAINS><<<blocks, threads>>>(seed, step);
  return mean_span(blocks) / (TRIPS * UNROLL);
}
template <class T, class Step> void latency(const std::string& name, T seed, Step step, int threads = 32) {
  row(name + " latency", cycles_a_step<1>(1, threads, seed, step), "cycles");
}
template <class T, class Step> void interval(const std::string& name, T seed, Step step, int blocks = 1) {
  row(name + " interval", cycles_a_step<8>(blocks, 1024, seed, step) / 32, "SM cycles a warp instruction");
}
template <class T, class Step> void both(const std::string& name, T seed, Step step) {
  latency(name, seed, step);
  interval(name, seed, step);
  row(name + " lone-warp interval", cycles_a_step<8>(1, 32, seed, step), "cycles");
}

#define STEP(T, ...) [=] __device__(T & x, T k, unsigned* shared, int i) { __VA_ARGS__; }
#define PTX(T, c, text) STEP(T, asm volatile(text : "+" c(x) : c(k)))
#define SHARED(offset) unsigned(__cvta_generic_to_shared(shared)) + (offset)

void arithmetic() {
  both("fp32", 0.f, PTX(float, "f", "fma.rn.f32 %0, %0, %1, %1;"));
  both("fp16", 0u, PTX(unsigned, "r", "fma.rn.f16x2 %0, %0, %1, %1;"));
  both("fp64", 0., PTX(double, "d", "fma.rn.f64 %0, %0, %1, %1;"));
  both("multiply", 0u, PTX(unsigned, "r", "mad.lo.u32 %0, %0, %0, %1;"));
  both("wide multiply", 0ull, STEP(unsigned long long, x += (x & 0xffffffffull) * unsigned(k)));
  both("shift", 0u, PTX(unsigned, "r", "shf.l.wrap.b32 %0, %0, %0, %1;"));
  both("multiply then shift", 0u, PTX(unsigned, "r", "mad.lo.u32 %0, %0, %0, %1; shf.l.wrap.b32 %0, %0, %0, %1;"));
  both("special function", 0.f, PTX(float, "f", "rsqrt.approx.ftz.f32 %0, %0;"));
  both("convert", 0u, PTX(unsigned, "r", "cvt.rzi.u32.f32 %0, %0;"));
  both("population count", 0u, PTX(unsigned, "r", "popc.b32 %0, %0;"));
  both("shuffle", 0u, STEP(unsigned, x = __shfl_xor_sync(~0u, x, 1)));
  both("constant", 0u, STEP(unsigned, x = table[x]));
  both("tensor", 0u, STEP(unsigned, unsigned y = x; asm volatile(
    "mma.sync.aligned.m16n8k16.row.col.f16.f16.f16.f16 {%0,%1}, {%2,%2,%2,%2}, {%2,%2}, {%0,%1};"
    : "+r"(x), "+r"(y) : "r"(k))));
  for (int threads : {32, 256, 1024})
    latency("barrier of " + std::to_string(threads), 0u, STEP(unsigned, __syncthreads()), threads);
  both("special register", 0u, STEP(unsigned, unsigned y; asm volatile("mov.u32 %0, %%smid;" : "=r"(y)); x += y));
  latency("fence", 0u, STEP(unsigned, __threadfence()));
}

void shared_memory() {
  both("shared load", 0u, STEP(unsigned, asm volatile("ld.volatile.shared.u32 %0, [%1];" : "=r"(x) : "r"(SHARED(x)))));
  for (int stride : {0, 16})
    both("shared 16-byte load with stride " + std::to_string(stride), 0u, STEP(unsigned, [[maybe_unused]] unsigned a, b, c; asm volatile(
      "ld.volatile.shared.v4.u32 {%0,%1,%2,%3}, [%4];" : "=r"(a), "=r"(b), "=r"(c), "=r"(x) : "r"(SHARED(x + threadIdx.x % 32 * stride)))));
  interval("shared store", 0u, STEP(unsigned, ((volatile unsigned*)shared)[threadIdx.x] = x));
  for (int words : {32, 4, 1})
    both("shared atomic on " + std::to_string(words) + " words", 0u,
         STEP(unsigned, x = atomicAdd(shared + (threadIdx.x % 32 + k) % words, x)));
}

// Lane l of warp w reads at l x stride, in a window that moves on with each step and wraps at `span` bytes.
#define ADDRESS(stride, span) \
  (data + (((size_t(i) * gridDim.x + blockIdx.x) * blockDim.x + threadIdx.x) * (stride) & ((span) - 1)))
#define LOAD(kind, stride, span) \
  STEP(unsigned, asm volatile("ld.global." kind ".u32 %0, [%1];" : "=r"(x) : "l"(ADDRESS(stride, span) + x)))
#define STORE(stride, span) \
  STEP(unsigned, asm volatile("st.global.u32 [%1], %0;" ::"r"(x), "l"(ADDRESS(stride, span))))
#define WIDE_LOAD(span) STEP(unsigned, uint4 v = __ldcg((uint4*)(ADDRESS(16, span) + x)); x = v.x | v.y | v.z | v.w)
#define WIDE_STORE(span) STEP(unsigned, __stcg((uint4*)ADDRESS(16, span), uint4{x, x, x, x}))

void global_memory(char* data) {
  constexpr size_t KB = 1024, MB = KB * KB, GB = KB * MB;
  for (int stride : {4, 8, 32, 36, 128, 132}) {
    char* lane = data;
    both("L1 hit with stride " + std::to_string(stride), 0u, STEP(unsigned, asm volatile(
      "ld.global.ca.u32 %0, [%1];" : "=r"(x) : "l"(lane + threadIdx.x % 32 * stride + x))));
  }
  for (int blocks : {1, sms}) {
    std::string who = blocks == 1 ? " from one SM" : " from all SMs";
    interval("L2 read of 4 lines" + who, 0u, WIDE_LOAD(8 * MB), blocks);
    interval("L2 read of 1 line" + who, 0u, LOAD("cg", 4, 8 * MB), blocks);
    interval("L2 read of 32 sectors in 32 lines" + who, 0u, LOAD("cg", 128, 8 * MB), blocks);
    interval("L2 write of 4 lines" + who, 0u, WIDE_STORE(8 * MB), blocks);
    interval("L2 write of 32 sectors in 32 lines" + who, 0u, STORE(128, 8 * MB), blocks);
    interval("atomic on 1 line" + who, 0u, STEP(unsigned, atomicAdd((unsigned*)ADDRESS(4, 8 * MB), k)), blocks);
    interval("atomic on 32 lines" + who, 0u, STEP(unsigned, atomicAdd((unsigned*)ADDRESS(128, 8 * MB), k)), blocks);
    interval("DRAM read of 4 lines" + who, 0u, WIDE_LOAD(GB), blocks);
  }
  interval("atomic on the same line from 8 SMs", 0u, STEP(unsigned, atomicAdd((unsigned*)ADDRESS(4, 128), k)), 8);
  interval("atomic on the same word from 8 SMs", 0.f, STEP(float, atomicAdd((float*)data, x)), 8);
  interval("DRAM write of 4 lines from all SMs", 0u, WIDE_STORE(GB), sms);
  interval("DRAM read of 32 sectors in 32 lines from all SMs", 0u, LOAD("cg", 128, GB), sms);
  latency("atomic", 0u, STEP(unsigned, x = atomicAdd((unsigned*)(ADDRESS(4, 64 * KB) + x), k)));
  latency("L2 hit", 0u, LOAD("cg", 4, 256 * KB));
  for (int threads : {32, 256, 512, 1024}) {
    std::string load = " with " + std::to_string(threads / 32) + " warps an SM";
    row("DRAM latency of 1 line" + load, cycles_a_step<1>(sms, threads, 0u, LOAD("cg", 4, GB)), "cycles");
    row("DRAM latency of 4 lines" + load, cycles_a_step<1>(sms, threads, 0u, WIDE_LOAD(GB)), "cycles");
  }
  latency("DRAM load of 32 distant lines", 0u, LOAD("cg", 4096 + 128, GB));
  latency("L2 load of 32 distant lines", 0u, LOAD("cg", 128, 4 * MB));
  // Warps 0 and 4 share a scheduler.
  for (int other : {1, 2, 4})
    latency("32-way conflict in warps 0 and " + std::to_string(other), 0u, STEP(unsigned,
      if (threadIdx.x / 32 % other == 0 && threadIdx.x / 32 <= other) ((volatile unsigned*)shared)[threadIdx.x % 32 * 32] = x), 160);
}

__global__ void local_array(int words, bool store) {
  volatile unsigned array[64];
  for (int i = 0; i < 64; i++) array[i] = 0;
  unsigned x = 0, start = clock();
#pragma unroll 16
  for (int i = 0; i < TRIPS * UNROLL; i++)
    if (store) array[i & words - 1] = x; else x = array[x];
  __syncthreads();
  spans[0] = unsigned(clock()) - start, sink = x;
}

__global__ void tight_loop(int trips, float k) {
  float x = k;
  unsigned start = clock();
#pragma unroll 1
  for (int i = 0; i < trips; i++) x = x * k + k;
  spans[0] = unsigned(clock()) - start, sink = x;
}

// A warp issues COUNT loads that miss; the time until it issues its next instruction shows the queue's depth.
template <int COUNT> __global__ void burst(const unsigned* data, int stride) {
  unsigned values[COUNT], total = 0, start = 0, end = 0;
#pragma unroll 1
  for (int pass = 0; pass < 2; pass++, data += 1 << 20) {
    const unsigned* lane = data + threadIdx.x * stride + total;
    start = clock();
#pragma unroll
    for (int i = 0; i < COUNT; i++) asm volatile("ld.global.cg.u32 %0, [%1];" : "=r"(values[i]) : "l"(lane + i * 1024));
    end = clock();
    for (int i = 0; i < COUNT; i++) total += values[i];
  }
  spans[0] = end - start, sink = total;
}
template <int... COUNT> void bursts(char* data) {
  for (int stride : {1, 32})
    ((burst<COUNT><<<1, 32>>>((unsigned*)data, stride),
      row("issue of " + std::to_string(COUNT) + " loads of " + std::to_string(stride) + " lines", mean_span(1), "cycles")), ...);
}

__global__ void nothing() {}

void block_launch() {
  int khz;
  CHECK(cudaDeviceGetAttribute(&khz, cudaDevAttrClockRate, 0));
  CHECK(cudaFuncSetAttribute(nothing, cudaFuncAttributeMaxDynamicSharedMemorySize, 200 << 10));
  cudaEvent_t start, end;
  cudaEventCreate(&start), cudaEventCreate(&end);
  for (int shared : {0, 200 << 10})
    for (int threads : {32, 128, 256, 512, 1024}) {
      float ms;
      for (int pass = 0; pass < 2; pass++) {
        cudaEventRecord(start), nothing<<<sms * 8192, threads, shared>>>(), cudaEventRecord(end);
        CHECK(cudaEventSynchronize(end));
        cudaEventElapsedTime(&ms, start, end);
      }
      row("empty block of " + std::to_string(threads) + (shared ? " alone on its SM" : ""), ms * khz / 8192, "SM cycles a block");
    }
}

template <int LENGTH> __global__ void straight_line(unsigned* span) {
  float x = threadIdx.x;
  unsigned start = clock();
#pragma unroll
  for (int i = 0; i < LENGTH; i++) asm volatile("fma.rn.f32 %0, %0, %0, %0;" : "+f"(x));
  span[blockIdx.x] = unsigned(clock()) - start + (x == 12345);
}
template <int... LENGTH> void cold_code() {
  unsigned* span;
  CHECK(cudaGetSymbolAddress((void**)&span, spans));
  for (int blocks : {1, sms})
    ((straight_line<LENGTH><<<blocks, 32>>>(span),
      row("first run of " + std::to_string(LENGTH) + " FFMA on " + std::to_string(blocks) + " SMs", mean_span(blocks), "cycles")), ...);
}

int main(int argc, char**) {
  CHECK(cudaDeviceGetAttribute(&sms, cudaDevAttrMultiProcessorCount, 0));
  puts("name,value,unit");
  if (argc > 1) return cold_code<16, 256, 1024, 4096>(), 0;
  char* data;
  CHECK(cudaMalloc(&data, (size_t(1) << 30) + 4096));
  CHECK(cudaMemset(data, 0, size_t(1) << 30));
  arithmetic();
  shared_memory();
  global_memory(data);
  local_array<<<1, 32>>>(16, false), row("local load latency", mean_span(1) / (TRIPS * UNROLL), "cycles");
  local_array<<<1, 1024>>>(16, true), row("local store interval", mean_span(1) / (TRIPS * UNROLL * 32), "SM cycles a warp instruction");
  tight_loop<<<1, 32>>>(4096, 0), row("trip of a four-instruction loop", mean_span(1) / 4096, "cycles");
  bursts<2, 4, 8, 16, 32, 64>(data);
  block_launch();
}
