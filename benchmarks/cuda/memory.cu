// Micro-benchmarks behind the H100's memory system: one kernel, launched in many shapes.
//
//   nvcc -O3 -std=c++17 -arch=sm_90 memory.cu -o memory
//   ./memory [GROUP...]      prints `group,variant` for each launch; run it under `tracekit measure` and `capture`
//   ./memory clocks          prints `name,value,unit` rows that the kernels time themselves
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <set>
#include <string>
#include <vector>

#define CHECK(call) \
  if (cudaError_t e = (call)) fprintf(stderr, "%s: %s\n", #call, cudaGetErrorString(e)), exit(1)

using std::string, std::to_string;
constexpr size_t GB = size_t(1) << 30;
enum Op { CACHED, BYPASS, STORE, COPY, STORE_THEN_LOAD };

// In each step of a pass, every warp takes the next piece of 32 x `lane_bytes`.
struct Shape {
  int blocks = 1056, threads = 256, steps = 1, passes = 1, lane_bytes = 16;
  int rotation = 0;     // warps by which each pass moves the pieces on, so that other SMs get them
  int pass_bytes = 0;   // added to the addresses in each pass
  int block_share = 1;  // blocks that take the same pieces
  int warp_share = 1;   // the same for the warps of a block
  int run_bytes = 0;    // if not 0, runs of this many bytes are scattered over 1 GB
  int carve_out = 0;    // percent
};

template <Op OP, class T> __device__ unsigned touch(char* at, int pass) {
  T value{};
  if (OP == CACHED) value = __ldca((T*)at);
  if (OP == BYPASS || OP == COPY || (OP == STORE_THEN_LOAD && pass)) value = __ldcg((T*)at);
  if (OP == STORE || OP == COPY || (OP == STORE_THEN_LOAD && !pass)) *(T*)(at + (OP == COPY) * GB / 2) = value;
  if constexpr (sizeof(T) == 16) return value.x | value.y | value.z | value.w; else return value;
}

template <Op OP, class T, int UNROLL, bool SCATTER> __global__ void __launch_bounds__(1024) sweep(char* data, Shape s) {
  unsigned block_warps = blockDim.x / 32 / s.warp_share, warps = gridDim.x / s.block_share * block_warps;
  unsigned warp = blockIdx.x / s.block_share * block_warps + threadIdx.x / 32 / s.warp_share, seen = 0;
  unsigned step_bytes = warps * 32 * s.lane_bytes;
#pragma unroll 1
  for (int pass = 0; pass < s.passes; pass++) {
    unsigned offset = (warp * 32 + threadIdx.x % 32) * s.lane_bytes + pass * s.pass_bytes;
#pragma unroll 1
    for (int step = 0; step < s.steps; step += UNROLL)
#pragma unroll
      for (int u = 0; u < UNROLL; u++, offset += step_bytes) {
        unsigned at = offset;
        if (SCATTER) {
          unsigned run = offset / s.run_bytes * 0x9E3779B1u;
          at = ((run ^ run >> 15) * 0x85EBCA6Bu >> 2 & -s.run_bytes) + (offset & s.run_bytes - 1);
        }
        seen |= touch<OP, T>(data + at, pass);
      }
    warp += s.rotation;
    if (warp >= warps) warp -= warps;
  }
  if (seen) *data = 1;
}

char* data;
std::set<string> wanted;

template <Op OP, class T, int UNROLL = 1, bool SCATTER = false> void run(string group, string variant, Shape s) {
  if (!wanted.empty() && !wanted.count(group)) return;
  auto kernel = sweep<OP, T, UNROLL, SCATTER>;
  CHECK(cudaFuncSetAttribute(kernel, cudaFuncAttributePreferredSharedMemoryCarveout, s.carve_out));
  kernel<<<s.blocks, s.threads>>>(data, s);
  CHECK(cudaDeviceSynchronize());
  printf("%s,%s\n", group.c_str(), variant.c_str());
}

string megabytes(Shape s) { return to_string(size_t(s.blocks) * s.threads * s.lane_bytes * s.steps / 1000000) + " MB"; }
#define SHAPE(...) [&] { Shape s; __VA_ARGS__; return s; }()

void dram() {
  for (int steps : {1, 2, 4, 6, 8, 12, 16, 32}) {
    Shape s = SHAPE(s.steps = steps);
    run<BYPASS, uint4>("read", megabytes(s), s);
    run<STORE, uint4>("write", megabytes(s), s);
    if (steps % 6) run<COPY, uint4>("copy", megabytes(s), s);
  }
  for (int steps : {4, 16, 32, 64}) {
    Shape s = SHAPE(s.steps = steps, s.lane_bytes = 4);
    run<CACHED, unsigned, 4>("read", megabytes(s) + " in words", s);
  }
  for (int lane_bytes : {4, 8})
    for (int blocks : {33, 132, 264, 528, 1056})
      run<CACHED, unsigned>("load", to_string(blocks) + " blocks; lanes " + to_string(lane_bytes) + " apart",
                            SHAPE(s.blocks = blocks, s.steps = 32, s.lane_bytes = lane_bytes));
  for (int steps : {1, 2, 3, 4, 6, 8, 16, 32}) {
    Shape s = SHAPE(s.steps = steps, s.lane_bytes = 8);
    run<STORE, unsigned>("partial", megabytes(s), s);
    s.passes = 2, s.pass_bytes = 4;
    if (steps == 2 || steps == 8) run<STORE, unsigned>("partial", megabytes(s) + " then the rest", s);
  }
  for (int blocks : {132, 528, 1056})
    run<STORE, unsigned>("partial", "a sector a line; " + to_string(blocks) + " blocks", SHAPE(s.blocks = blocks, s.lane_bytes = 128));
  for (int run_bytes : {32, 64, 128, 512}) {
    Shape s = SHAPE(s.steps = 8, s.run_bytes = run_bytes);
    run<BYPASS, uint4, 2, true>("scattered", "reads of " + to_string(run_bytes), s);
    run<STORE, uint4, 2, true>("scattered", "writes of " + to_string(run_bytes), s);
  }
}

void l2() {
  for (int rotation : {0, 1237})
    for (int steps : {4, 5, 6, 7, 8, 10, 12}) {
      Shape s = SHAPE(s.steps = steps, s.passes = 4, s.rotation = rotation);
      run<BYPASS, uint4>("capacity", megabytes(s) + (rotation ? " by any SM" : " by the same SM"), s);
    }
  for (int rotation : {0, 1237})
    run<STORE_THEN_LOAD, uint4>("capacity", rotation ? "stores read by any SM" : "stores read by the same SM",
                                SHAPE(s.steps = 2, s.passes = 2, s.rotation = rotation));
  for (int blocks : {1, 16, 66, 132}) {
    string who = " by " + to_string(blocks) + " SMs";
    Shape s = SHAPE(s.blocks = blocks, s.threads = 1024, s.steps = 4, s.passes = 24);
    run<BYPASS, uint4, 4>("bandwidth", "reads of 4 sectors" + who, s);
    run<STORE, uint4, 4>("bandwidth", "writes of 4 sectors" + who, s);
    s.threads = 256, s.lane_bytes = 64, s.passes = 16;
    run<BYPASS, unsigned, 4>("bandwidth", "reads of 2 sectors" + who, s);
    s.lane_bytes = 128, s.threads = 256;
    run<BYPASS, unsigned, 4>("bandwidth", "reads of 1 sector" + who, s);
    if (blocks == 1 || blocks == 132) run<STORE, unsigned, 4>("bandwidth", "writes of 1 word" + who, s);
  }
  for (int steps : {1, 4, 16}) {  // a few lines, which every SM wants at once
    Shape s = SHAPE(s.blocks = 132, s.threads = 256, s.steps = steps, s.passes = 64 / steps, s.lane_bytes = 128, s.block_share = 132, s.warp_share = 8);
    run<BYPASS, unsigned>("merging", to_string(32 * steps) + " lines for all", s);
  }
  for (int share : {2, 4, 12, 132}) {
    Shape s = SHAPE(s.blocks = 132, s.threads = 1024, s.steps = 8, s.passes = 8, s.block_share = share);
    run<BYPASS, uint4, 4>("merging", to_string(share) + " SMs from L2", s);
    s.steps = 64, s.passes = 1;
    run<BYPASS, uint4, 4>("merging", to_string(share) + " SMs from DRAM", s);
  }
  for (int blocks : {1, 132})
    for (int share : {2, 8}) {
      Shape s = SHAPE(s.blocks = blocks, s.threads = 1024, s.steps = 8, s.passes = 8, s.warp_share = share);
      run<BYPASS, uint4, 4>("merging", to_string(share) + " warps in " + to_string(blocks) + " SMs", s);
    }
}

void l1() {
  for (int carve_out : {0, 72, 86, 100})
    for (int lane_bytes : {4, 32, 128}) {
      string variant = "lanes " + to_string(lane_bytes) + " apart; carve-out " + to_string(carve_out);
      Shape s = SHAPE(s.blocks = 1, s.threads = 1024, s.steps = 4096 / lane_bytes, s.lane_bytes = lane_bytes, s.carve_out = carve_out);
      run<CACHED, unsigned, 16>("in flight", "cached; " + variant, s);
      if (carve_out % 100 == 0) run<BYPASS, unsigned, 16>("in flight", "bypass; " + variant, s);
    }
  for (int kilobytes : {12, 16, 20, 24, 28, 32, 40, 192, 208, 224, 240, 256, 288, 352}) {
    Shape s = SHAPE(s.blocks = 1, s.threads = 128, s.steps = 2 * kilobytes, s.passes = 8, s.lane_bytes = 4, s.carve_out = kilobytes < 100 ? 100 : 0);
    run<CACHED, unsigned>("l1", to_string(kilobytes) + " KiB", s);
    s.threads = 32, s.lane_bytes = 128, s.steps = kilobytes / 4;
    if (kilobytes % 8 == 0) run<CACHED, unsigned>("l1", to_string(kilobytes) + " KiB; a sector a line", s);
  }
  for (int run_bytes : {128, 8192})
    for (int kilobytes : {48, 96, 144, 192, 240})
      run<CACHED, unsigned, 1, true>("l1", to_string(kilobytes) + " KiB in runs of " + to_string(run_bytes),
                                     SHAPE(s.blocks = 1, s.threads = 128, s.steps = 2 * kilobytes, s.passes = 8, s.lane_bytes = 4, s.run_bytes = run_bytes));
}

__device__ unsigned spans[2048];

// Warp 0 chases a pointer that hits in L1, or in shared memory, while warp `other` chases one that misses.
__global__ void hit_under_miss(unsigned* data, int other, bool in_shared) {
  __shared__ volatile unsigned done, zero;
  unsigned x = 0, warp = threadIdx.x / 32;
  done = zero = 0;
  __syncthreads();
  if (warp == 0) {
    x = __ldca(data);
    unsigned start = clock() + x;
    for (int i = 0; i < 1024; i++) x = in_shared ? (&zero)[x] : __ldca(data + x);
    spans[0] = (unsigned(clock()) + x - start) / 1024, done = 1;
  } else if (warp == other) {
    for (unsigned i = 1; !done; i++) x = __ldca(data + i * 1056 + x);
    spans[1] = x;
  }
}

// One warp loads a line that misses and then one that hits, and times the second.
__global__ void hit_after_miss(unsigned* data) {
  __shared__ volatile unsigned sink;
  unsigned x = __ldca(data), total = 0;
#pragma unroll 1
  for (int i = 1; i <= 256; i++) {
    unsigned start = clock() + x, miss, hit;
    asm volatile("ld.global.ca.u32 %0, [%1];" : "=r"(miss) : "l"(data + i * 1056 + x) : "memory");
    asm volatile("ld.global.ca.u32 %0, [%1];" : "=r"(hit) : "l"(data + x) : "memory");
    sink = hit;
    total += unsigned(clock()) - start;
    sink = x = miss;
  }
  spans[0] = total / 256;
}

// Each warp issues 96 loads of 32 passes each. Those not done when the last has issued were in the queue.
template <bool SHARED> __global__ void __launch_bounds__(512) queue_depth(unsigned* data) {
  __shared__ unsigned tile[1024 + 96];
  unsigned values[96], lane = threadIdx.x % 32, start, issued;
#pragma unroll 1
  for (int round = 0; round < 3; round++) {
    __syncthreads();
    start = clock();
#pragma unroll
    for (int i = 0; i < 96; i++)
      if (SHARED) values[i] = ((volatile unsigned*)tile)[lane * 32 + i];
      else asm volatile("ld.global.ca.u32 %0, [%1];" : "=r"(values[i]) : "l"(data + lane * 32 + i) : "memory");
    issued = clock();
    __syncwarp();
#pragma unroll
    for (int i = 0; i < 96; i++) asm volatile("st.volatile.shared.u32 [%0], %1;" ::"r"(unsigned(__cvta_generic_to_shared(tile))), "r"(values[95 - i]) : "memory");
  }
  if (lane == 0) spans[threadIdx.x / 32] = issued - start;
}

// The latency of each of 2,048 loads, one at a time.
__global__ void each_load(unsigned* data, int words_apart) {
  __shared__ volatile unsigned sink, times[2048];
#pragma unroll 1
  for (int i = 0; i < 2048; i++) {
    unsigned start = clock();
    sink = __ldcg(data + i * words_apart);
    times[i] = unsigned(clock()) - start;
  }
  for (int i = 0; i < 2048; i++) spans[i] = times[i];
}

std::vector<unsigned> timed(int count) {
  std::vector<unsigned> host(count);
  CHECK(cudaMemcpyFromSymbol(host.data(), spans, count * sizeof(unsigned)));
  return host;
}
void row(const string& name, double value) { printf("%s,%.0f,cycles\n", name.c_str(), value); }
void percentiles(const string& name, int count) {
  auto values = timed(count);
  std::sort(values.begin(), values.end());
  for (int share : {1, 10, 25, 40, 50, 60, 75, 90, 95, 99}) row(name + " percentile " + to_string(share), values[count * share / 100]);
}

void clocks() {
  auto flush = [] { CHECK(cudaMemset(data + GB / 2, 0, GB / 2)); sweep<BYPASS, uint4, 1, false><<<1056, 256>>>(data + GB / 2, SHAPE(s.steps = 64)); };
  puts("name,value,unit");
  for (bool in_shared : {false, true})
    for (int other : {0, 1, 2, 4}) {
      flush(), hit_under_miss<<<1, 160>>>((unsigned*)data, other, in_shared);
      row(string(in_shared ? "shared load" : "L1 hit") + (other ? " while warp " + to_string(other) + " misses" : " alone"), timed(1)[0]);
    }
  flush(), hit_after_miss<<<1, 32>>>((unsigned*)data), row("L1 hit after the same warp's miss", timed(1)[0]);
  for (bool in_shared : {false, true})
    for (int warps : {1, 2, 4, 8, 16}) {
      (in_shared ? queue_depth<true> : queue_depth<false>)<<<1, 32 * warps>>>((unsigned*)data);
      auto times = timed(warps);
      row(string(in_shared ? "shared" : "global") + " loads issued by " + to_string(warps) + " warps", *std::max_element(times.begin(), times.end()));
    }
  for (int words_apart : {32, 1056}) {
    string apart = to_string(4 * words_apart) + " bytes apart";
    flush(), each_load<<<1, 1>>>((unsigned*)data, words_apart), percentiles("DRAM loads " + apart, 2048);
    each_load<<<1, 1>>>((unsigned*)data, words_apart), percentiles("L2 loads " + apart, 2048);
  }
}

int main(int argc, char** argv) {
  wanted.insert(argv + 1, argv + argc);
  CHECK(cudaMalloc(&data, GB));
  CHECK(cudaMemset(data, 0, GB));
  if (wanted.count("clocks")) return clocks(), 0;
  dram(), l2(), l1();
}
