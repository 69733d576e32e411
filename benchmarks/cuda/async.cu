// Micro-benchmarks of the H100's asynchronous units: transaction barriers, clusters and the tensor memory
// accelerator (TMA). Prints `name,value,unit` rows.
//
//   nvcc -O3 -std=c++17 -gencode=arch=compute_90a,code=sm_90a async.cu -o async && ./async
#include <map>
#include <set>
#include "async.cuh"

// Shared memory is a buffer and then the barriers. It is large enough to keep a block alone on its SM.
constexpr int BUFFER = 192 * KB, SHARED = BUFFER + KB;
__device__ unsigned barrier(int index) { return address(shared) + BUFFER + 8 * index; }

// `zero` chains each result to the next address, at the cost of one arithmetic instruction.
__global__ void barrier_steps(unsigned zero) {
  if (!elected()) return;
  unsigned fresh = barrier(0), at = barrier(1);
  init(fresh, 1), init(at, 1);
  report(0, cycles_a_step<8, 32>([&](int) {
    size_t state;
    asm volatile("mbarrier.arrive.shared.b64 %0, [%1];" : "=l"(state) : "r"(at) : "memory");
    at ^= unsigned(state) & zero;
  }));
  report(1, cycles_a_step<8, 32>([&](int) { arrive(at); }));
  report(2, cycles_a_step<8, 32>([&](int) { fresh = try_wait(fresh, 1) ? fresh : at; }));
  report(3, cycles_a_step<8, 32>([&](int) { await(fresh, 1); }));
  report(4, cycles_a_step<8, 32>([&](int i) { arrive(fresh), await(fresh, i & 1); }));
  sink = at;
}

// Two warps, of one block or of two, wake each other in turn.
template <bool REMOTE> __global__ void ping_pong() {
  int side = REMOTE ? blockIdx.x % 2 : warp();
  unsigned mine = barrier(side), other = REMOTE ? in_block(barrier(!side), !side) : barrier(!side);
  if (elected()) init(mine, 1);
  cluster_sync();
  auto wake = [=] { REMOTE ? arrive_remotely(other) : arrive(other); };
  if (elected()) {
    if (side) cycles_a_step<32, 8>([=](int i) { await(mine, i & 1), wake(); });
    else report(0, cycles_a_step<32, 8>([=](int i) { wake(), await(mine, i & 1); }) / 2);
  }
  cluster_sync();
}

// Warp 1 has waited for `pause` cycles or a little more when warp 0 arrives.
__global__ void late_arrival(int pause) {
  __shared__ unsigned stamps[2][65];
  if (threadIdx.x == 0) init(barrier(0), 1);
  int side = warp();
#pragma unroll 1
  for (int i = 0; i < 65; i++) {
    __syncthreads();
    if (side) await(barrier(0), i & 1), stamps[1][i] = now();
    else if (elected()) idle(pause + i * 7), stamps[0][i] = now(), arrive(barrier(0));
  }
  __syncthreads();
  unsigned total = 0;
  for (int i = 1; i < 65; i++) total += stamps[1][i] - stamps[0][i];
  report(0, total / 64.f);
}

__global__ void proxy_fences() {
  volatile int* word = (int*)shared + threadIdx.x;
  report(0, cycles_a_step<128, 1>([](int) { PTX("fence.proxy.async.shared::cta;"); }));
  report(1, cycles_a_step<128, 1>([=](int i) { *word = i; PTX("fence.proxy.async.shared::cta;"); }));
  report(2, cycles_a_step<128, 1>([](int) { PTX("fence.proxy.async;"); }));
}

void barriers() {
  launch(barrier_steps, {1, 32, SHARED}, 0u);
  row("mbarrier arrive latency", mean(0)), row("mbarrier arrive interval", mean(1));
  row("mbarrier try_wait latency", mean(2)), row("mbarrier try_wait and branch", mean(3));
  row("mbarrier arrive then wait in one thread", mean(4));
  launch(ping_pong<false>, {1, 64, SHARED, 1}), row("mbarrier hop between warps", mean());
  launch(ping_pong<true>, {2, 32, SHARED, 2}), row("mbarrier hop between blocks", mean());
  for (int pause : {200, 2000, 20000})
    launch(late_arrival, {1, 64, SHARED}, pause), row("mbarrier wake after waiting " + str(pause), mean());
  launch(proxy_fences, {1, 32, SHARED});
  row("trip with fence.proxy.async.shared", mean(0));
  row("trip with a shared store and fence.proxy.async.shared", mean(1));
  row("trip with fence.proxy.async", mean(2));
}

__global__ void cluster_barriers() {
  report(0, cycles_a_step<16, 8>([](int) {
    PTX("barrier.cluster.arrive.relaxed.aligned; barrier.cluster.wait.aligned;");
  }));
  report(1, cycles_a_step<16, 8>([](int) {
    PTX("barrier.cluster.arrive.aligned; barrier.cluster.wait.aligned;");
  }));
}

// The first `readers` blocks of a cluster read the next block's shared memory.
template <bool CHAINED> __global__ void __launch_bounds__(1024) remote_loads(int size, int readers) {
  for (int i = threadIdx.x; i < 32 * KB; i += blockDim.x) ((int*)shared)[i] = 0;
  unsigned base = in_block(address(shared), (blockIdx.x + 1) % size), x = 0, start = 0;
#pragma unroll 1
  for (int pass = 0; pass < 2; pass++) {
    cluster_sync(), start = now();
#pragma unroll 8
    for (int i = 0; i < (blockIdx.x % size < readers ? 512 : 0); i++) {
      uint4 v = {};
      if (CHAINED) asm volatile("ld.volatile.shared::cluster.u32 %0, [%1];" : "=r"(x) : "r"(base + x));
      else asm volatile("ld.shared::cluster.v4.u32 {%0,%1,%2,%3}, [%4];"
                        : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w)
                        : "r"(base + threadIdx.x * 16 + i % 8 * 16 * KB + (i & -8) * (size >> 8)));
      x |= v.x | v.y | v.z | v.w;
    }
  }
  __syncthreads_or(x), report(0, (now() - start) / 512.f), sink = x;
  cluster_sync();
}

void clusters() {
  for (int size : {1, 2, 4, 8})
    for (int threads : {32, 384}) {
      string name = "cluster barrier of " + str(size) + " blocks of " + str(threads);
      launch(cluster_barriers, {size, threads, SHARED, size});
      row(name + " relaxed", mean(0, size)), row(name + " with release", mean(1, size));
    }
  for (int size : {2, 4, 8}) {
    string name = "remote shared load in a cluster of " + str(size);
    launch(remote_loads<true>, {size, 32, SHARED, size}, size, size), row(name + " latency", mean(0, size));
    for (int readers : {1, size}) {
      launch(remote_loads<false>, {size, 1024, SHARED, size}, size, readers);
      row(name + " with " + str(readers) + " readers", 16 * KB / mean(0, readers), "bytes a cycle an SM");
    }
  }
}

// The tensor is 2 GiB of bf16. Boxes start 128 bytes apart whatever their width, so none shares a line.
constexpr int PITCH = 4 * KB, HEIGHT = 512 * KB;
struct Boxes {
  CUtensorMap map;
  const char* data;
  int rows, bytes;
  __device__ int2 at(unsigned box) const { return {int(box % 32 * 64), int(box / 32 * rows)}; }
  template <bool TILED> __device__ void load(unsigned target, unsigned box, unsigned done) const {
    TILED ? load_box(target, &map, at(box), done) : load_bytes(target, data + box * bytes, bytes, done);
  }
};
#define BOXES const __grid_constant__ Boxes boxes

__global__ void scramble(size_t* data) {
  size_t i = blockIdx.x * blockDim.x + threadIdx.x, x = (i + 1) * 0x9e3779b97f4a7c15;
  data[i] = (x ^ x >> 29) * 0xbf58476d1ce4e5b9;
}
Boxes boxes_of(int width, int rows) {
  static char* data;
  static decltype(&cuTensorMapEncodeTiled) encode;
  if (!data) {
    CHECK(cudaMalloc(&data, size_t(PITCH) * HEIGHT));
    launch(scramble, {HEIGHT * (PITCH / 8) / 1024, 1024}, (size_t*)data);
    CHECK(cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", (void**)&encode, 12000, 0));
    CHECK(!encode);
  }
  Boxes boxes = {{}, data, rows, width * rows};
  cuuint64_t sizes[] = {PITCH / 2, HEIGHT}, pitch = PITCH;
  cuuint32_t box[] = {unsigned(width / 2), unsigned(rows)}, steps[] = {1, 1};
  auto swizzle = width == 128 ? CU_TENSOR_MAP_SWIZZLE_128B
                 : width == 64 ? CU_TENSOR_MAP_SWIZZLE_64B : CU_TENSOR_MAP_SWIZZLE_32B;
  CHECK(encode(&boxes.map, CU_TENSOR_MAP_DATA_TYPE_BFLOAT16, 2, data, sizes, &pitch, box, steps,
               CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle, CU_TENSOR_MAP_L2_PROMOTION_NONE,
               CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE));
  return boxes;
}

// Issues COUNT loads and waits for them, 64 times over. Reports the cycles to issue them and to finish.
// An untimed pass comes first, on the same boxes or, if `apart` is not 0, on others.
template <bool TILED, int COUNT> __global__ void loads(BOXES, int apart) {
  if (!elected()) return;
  init(barrier(0), 1);
  unsigned issue = 0, finish = 0;
#pragma unroll 1
  for (int i = 0; i < 128; i++) {
    if (i == 64) issue = finish = 0;
    expect(barrier(0), COUNT * boxes.bytes);
    unsigned box = i % 64 * 33 % 256 + i / 64 * apart, start = now();
#pragma unroll
    for (int c = 0; c < COUNT; c++) boxes.load<TILED>(address(shared) + c % 32 * 4 * KB, box + c, barrier(0));
    unsigned issued = now();
    await(barrier(0), i & 1);
    finish += now() - start, issue += issued - start;
  }
  report(0, issue / 64.f), report(1, finish / 64.f);
}

template <bool TILED> string kind() { return TILED ? "tiled load" : "bulk load"; }
template <bool TILED, int COUNT> void burst() {
  for (int rows : {1, 32}) {
    string name = str(COUNT) + " " + kind<TILED>() + "s of " + str(128 * rows) + " bytes";
    launch(loads<TILED, COUNT>, {1, 32, SHARED}, boxes_of(128, rows), 0);
    row("issue of " + name, mean(0)), row("finish of " + name, mean(1));
  }
}
template <bool TILED, int... COUNT> void load_latency() {
  for (int rows = 1; rows <= 256; rows *= 2) {
    Boxes boxes = boxes_of(128, rows);
    string name = kind<TILED>() + " of " + str(boxes.bytes) + " bytes";
    launch(loads<TILED, 1>, {1, 32, SHARED}, boxes, 0), row(name + " from L2", mean(1));
    overwrite_l2(), launch(loads<TILED, 1>, {1, 32, SHARED}, boxes, 512), row(name + " from DRAM", mean(1));
  }
  (burst<TILED, COUNT>(), ...);
}

// Loads one box four times through one map, to warm the code and the data, and then twice through another.
__global__ void first_use(BOXES, const __grid_constant__ CUtensorMap parameter, const CUtensorMap* global) {
  if (!elected()) return;
  init(barrier(0), 1);
#pragma unroll 1
  for (int i = 0; i < 6; i++) {
    const CUtensorMap* map = i < 4 ? &boxes.map : global ? global : &parameter;
    expect(barrier(0), boxes.bytes);
    unsigned start = now();
    load_box(address(shared), map, {0, 0}, barrier(0)), await(barrier(0), i & 1);
    report(i, now() - start);
  }
}
void tensor_maps() {
  Boxes boxes = boxes_of(128, 1);
  CUtensorMap* global;
  CHECK(cudaMalloc(&global, sizeof *global));
  CHECK(cudaMemcpy(global, &boxes.map, sizeof *global, cudaMemcpyHostToDevice));
  for (string place : {"the parameters", "L2", "DRAM"}) {
    double first = 0, second = 0;
    for (int run = -1; run < 16; run++) {
      if (place == "DRAM") overwrite_l2();
      launch(first_use, {1, 32, SHARED}, boxes, boxes.map, place == "the parameters" ? nullptr : global);
      if (run >= 0) first += mean(4) / 16, second += mean(5) / 16;
    }
    row("first load through a map in " + place, first), row("second load through a map in " + place, second);
  }
}

// Each run of `sharers` blocks cycles through `cycle` tiles of its own (a power of 2). A tile is `cast`
// boxes: with more than one, each block of a cluster loads one box and multicasts it.
struct Stream { int cycle, sharers = 1, cast = 1; };
constexpr int BATCHES = 16, BATCH = 32, TILES = BATCHES * BATCH;

// Issues every load without waiting, so that only the TMA limits how many are in flight. Nothing reads the
// buffer, so loads may overwrite each other. A barrier counts under 1 MiB, hence one for each batch.
template <bool TILED> __global__ void stream(BOXES, Stream s) {
  if (threadIdx.x < BATCHES)
    init(barrier(threadIdx.x), 1), expect(barrier(threadIdx.x), BATCH * boxes.bytes * s.cast);
  cluster_sync();
  if (elected()) {
    unsigned rank = blockIdx.x % s.cast, first = blockIdx.x / s.sharers * s.cycle, start = now();
#pragma unroll 4
    for (unsigned i = 0; i < TILES; i++) {
      unsigned box = (first + (i & s.cycle - 1)) * s.cast + rank;
      unsigned target = address(shared) + (i % 8 * s.cast + rank) * boxes.bytes;
      if (s.cast == 1) boxes.load<TILED>(target, box, barrier(i / BATCH));
      else multicast_box(target, &boxes.map, boxes.at(box), barrier(i / BATCH), (1 << s.cast) - 1);
    }
#pragma unroll 1
    for (int batch = 0; batch < BATCHES; batch++) await(barrier(batch), 0);
    report(0, now() - start);
  }
  cluster_sync();
}

int most_clusters(int size) {
  int count;
  Grid grid = {size, 32, SHARED, size};
  cudaLaunchConfig_t config = grid.configure(stream<true>);
  CHECK(cudaOccupancyMaxActiveClusters(&count, stream<true>, &config));
  return count;
}
// The rate of the slowest block. A stream that comes round again runs twice, to find its tiles in L2.
template <bool TILED = true> void rate(const string& name, int blocks, Boxes boxes, Stream s) {
  bool cached = s.cycle < TILES;
  overwrite_l2();
  for (int run = 0; run <= cached; run++) launch(stream<TILED>, {blocks, 32, SHARED, s.cast}, boxes, s);
  auto spans = reported(0, blocks);
  row(name + (cached ? " from L2" : " from DRAM") + " on " + str(blocks) + " SMs",
      TILES * boxes.bytes * s.cast / *std::max_element(spans.begin(), spans.end()), "bytes a cycle an SM");
}
void one_sm_streams() {
  for (int cycle : {128, TILES}) {
    for (int width : {32, 64, 128})
      rate("boxes of 128 x " + str(width) + " bytes", 1, boxes_of(width, 128), {cycle});
    rate<false>("bulk loads of 16384 bytes", 1, boxes_of(128, 128), {cycle});
  }
}
void many_sm_streams() {
  Boxes boxes = boxes_of(128, 128);
  for (int blocks : {2, 16, sms / 2, sms}) rate("distinct tiles", blocks, boxes, {8});
  rate("distinct tiles", sms, boxes, {TILES});
  rate("the same tiles", sms, boxes, {128, sms});
  for (int size : {2, 4}) {
    int blocks = most_clusters(size) * size;
    rate("tiles loaded by " + str(size) + " blocks each", blocks, boxes, {8, size});
    for (int count : {size, blocks})
      rate("tiles multicast to " + str(size), count, boxes_of(128, 128 / size), {8, size, size});
  }
}
// Leaves the tensor zeroed, so it comes after every other load.
void zero_streams() {
  Boxes boxes = boxes_of(128, 128);
  CHECK(cudaMemset((void*)boxes.data, 0, size_t(PITCH) * HEIGHT));
  rate("tiles of zeros", 1, boxes, {128});
  for (int cycle : {8, TILES}) rate("tiles of zeros", sms, boxes, {cycle});
}

template <bool READ> __global__ void stores(BOXES, int count) {
  if (!elected()) return;
  report(0, cycles_a_step<32, 1>([&](int i) {
#pragma unroll 1
    for (int c = 0; c < count; c++) store_box(address(shared), &boxes.map, boxes.at(i % 32 * 5 + c));
    PTX("cp.async.bulk.commit_group;");
    if (READ) PTX("cp.async.bulk.wait_group.read 0;");
    else PTX("cp.async.bulk.wait_group 0;");
  }));
  PTX("cp.async.bulk.wait_group 0;");
}
void store_latency() {
  for (int rows = 1; rows <= 256; rows *= 2) {
    string name = "tiled store of " + str(128 * rows) + " bytes";
    launch(stores<true>, {1, 32, SHARED}, boxes_of(128, rows), 1), row(name + " until read", mean());
    launch(stores<false>, {1, 32, SHARED}, boxes_of(128, rows), 1), row(name + " until done", mean());
  }
  launch(stores<false>, {1, 32, SHARED}, boxes_of(128, 128), 32);
  row("tiled stores on 1 SM", 32 * 16 * KB / mean(), "bytes a cycle an SM");
}

__global__ void where() {
  unsigned sm;
  asm volatile("mov.u32 %0, %%smid;" : "=r"(sm));
  report(0, sm), idle(20000 + blockIdx.x * 997 % 8192);
}
// A cluster stays within a GPC, so SMs that ever share a cluster are in the same one.
void placement() {
  std::vector<int> gpc(sms);
  std::iota(gpc.begin(), gpc.end(), 0);
  for (int size : {1, 2, 4, 8, 16}) row("resident clusters of " + str(size), most_clusters(size), "clusters");
  for (int size : {2, 3, 4, 8, 16})
    for (int bytes : {0, SHARED}) {
      int count = MAX_BLOCKS / size, doubled = 0;
      launch(where, {count * size, 32, bytes, size});
      auto sm = reported(0, count * size);
      for (auto first = sm.begin(); first != sm.end(); first += size) {
        std::set<int> members(first, first + size);
        doubled += members.size() < size;
        for (int member : members)
          std::replace(gpc.begin(), gpc.end(), int(gpc.at(member)), int(gpc.at(*first)));
      }
      string name = "clusters of " + str(size) + (bytes ? " large" : " small") + " blocks";
      row("SMs used by " + name, std::set<int>(sm.begin(), sm.end()).size(), "SMs");
      if (!bytes) row(name + " with two on one SM", 100. * doubled / count, "percent");
    }
  std::map<int, int> sizes;
  for (int label : gpc) sizes[label]++;
  for (auto [label, size] : sizes) row("GPC of SM " + str(label), size, "SMs");
}

int main() {
  return run_all({barriers, clusters, load_latency<true, 1, 2, 4, 8, 16, 32, 64, 128>,
                  load_latency<false, 1, 8, 32, 128>, tensor_maps, one_sm_streams, many_sm_streams,
                  zero_streams, store_latency, placement});
}
