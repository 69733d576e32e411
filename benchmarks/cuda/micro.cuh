// What tensor.cu, async.cu and frontend.cu share: launching, timing, and printing `name,value,unit` rows.
#pragma once
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <string>
#include <vector>

#define CHECK(call) \
  do { if (int e = int(call)) fprintf(stderr, "%s failed: %d\n", #call, e), exit(1); } while (0)

using std::string;
constexpr int KB = 1024, MB = KB * KB, MAX_BLOCKS = 4096, SLOTS = 32;
__device__ float results[SLOTS][MAX_BLOCKS];
__device__ unsigned sink;
extern __shared__ __align__(1024) char shared[];
inline int sms;

__device__ inline unsigned now() {
  unsigned cycle;
  asm volatile("mov.u32 %0, %%clock;" : "=r"(cycle)::"memory");
  return cycle;
}
__device__ inline void idle(unsigned cycles) {
  for (unsigned start = now(); now() - start < cycles;) {}
}
__device__ inline void report(int slot, float value) { results[slot][blockIdx.x] = value; }
__device__ inline unsigned address(const void* p) { return __cvta_generic_to_shared(p); }
// The warp's index, in a form that the compiler knows to be the same in every lane.
__device__ inline int warp() { return __shfl_sync(~0u, threadIdx.x / 32, 0); }

// The mean cycles of step(i) over TRIPS x UNROLL calls, after as many to warm the caches.
template <int TRIPS, int UNROLL, class Step> __device__ float cycles_a_step(Step step) {
  unsigned start = 0;
#pragma unroll 1
  for (int pass = 0; pass < 2; pass++) {
    start = now();
#pragma unroll 1
    for (int trip = 0; trip < TRIPS; trip++)
#pragma unroll
      for (int u = 0; u < UNROLL; u++) step((pass * TRIPS + trip) * UNROLL + u);
  }
  return float(now() - start) / (TRIPS * UNROLL);
}

struct Grid {
  int blocks = 1, threads = 32, shared = 0, cluster = 0;
  cudaLaunchAttribute attribute = {cudaLaunchAttributeClusterDimension};

  template <class Kernel> cudaLaunchConfig_t configure(Kernel kernel) {
    CHECK(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, shared));
    CHECK(cudaFuncSetAttribute(kernel, cudaFuncAttributeNonPortableClusterSizeAllowed, cluster > 8));
    attribute.val.clusterDim = {unsigned(cluster), 1, 1};
    return {dim3(blocks), dim3(threads), size_t(shared), nullptr, &attribute, cluster > 0};
  }
};
template <class Kernel, class... Args> void launch(Kernel kernel, Grid grid, Args... args) {
  cudaLaunchConfig_t config = grid.configure(kernel);
  CHECK(cudaLaunchKernelEx(&config, kernel, args...));
  CHECK(cudaDeviceSynchronize());
}

inline std::vector<float> reported(int slot, int blocks) {
  std::vector<float> host(blocks);
  CHECK(cudaMemcpyFromSymbol(host.data(), results, blocks * sizeof(float), slot * sizeof results[0]));
  return host;
}
inline double mean(int slot = 0, int blocks = 1) {
  auto values = reported(slot, blocks);
  return std::accumulate(values.begin(), values.end(), 0.0) / blocks;
}
inline string str(int n) { return std::to_string(n); }
inline void row(const string& name, double value, const char* unit = "cycles") {
  printf("%s,%.2f,%s\n", name.c_str(), value, unit), fflush(stdout);
}

inline void overwrite_l2() {
  static void* filler;
  if (!filler) CHECK(cudaMalloc(&filler, 200 * MB));
  CHECK(cudaMemset(filler, 0, 200 * MB));
}

// Runs the benchmarks in a child process. A fault spoils its CUDA context, so a new child takes up the rest.
inline int run_all(const std::vector<void (*)()>& benchmarks) {
  void* page = mmap(nullptr, sizeof(size_t), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  CHECK(page == MAP_FAILED);
  size_t& next = *(size_t*)page;
  int failures = 0;
  puts("name,value,unit"), fflush(stdout);
  for (int status; next < benchmarks.size(); next++) {
    pid_t child = fork();
    if (child == 0) {
      CHECK(cudaDeviceGetAttribute(&sms, cudaDevAttrMultiProcessorCount, 0));
      for (; next < benchmarks.size(); next++) benchmarks[next]();
      exit(0);
    }
    CHECK(child < 0 || waitpid(child, &status, 0) < 0);
    if (status) failures++, fprintf(stderr, "benchmark %zu did not finish\n", next);
  }
  return failures > 0;
}
