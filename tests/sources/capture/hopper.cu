// A small kernel for each of Hopper's ways to wait and to copy: ./hopper NAME. Build for sm_90a.
#include <cooperative_groups.h>
#include <cuda.h>
#include <cuda_profiler_api.h>
#include <nvtx3/nvToolsExt.h>

#include <cuda/barrier>
#include <cuda/ptx>
#include <string>

namespace cg = cooperative_groups;
namespace ptx = cuda::ptx;

constexpr int ROWS = 64, COLUMNS = 64, TILE_BYTES = 2 * ROWS * COLUMNS, STAGES = 2;

__device__ void wait(uint64_t* barrier, int parity) {
  while (!ptx::mbarrier_try_wait_parity(barrier, parity)) continue;
}

__device__ void expect(uint64_t* barrier, int bytes) {
  ptx::mbarrier_arrive_expect_tx(ptx::sem_release, ptx::scope_cta, ptx::space_shared, barrier, bytes);
}

__device__ void prepare(uint64_t* barrier, int arrivals) {
  if (threadIdx.x == 0) ptx::mbarrier_init(barrier, arrivals), ptx::fence_proxy_async();
}

// sums += tile x tile, 64 x 8 x 16
__device__ void multiply(float (&sums)[4], const void* tile) {
  uint64_t descriptor = __cvta_generic_to_shared(tile) >> 4 & 0x3fff | 8ull << 16 | 16ull << 32;
  asm volatile("wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%0, %1, %2, %3}, %4, %4, 1, 1, 1, 0, 0;"
               : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
               : "l"(descriptor));
}

extern "C" {

// The last warp loads a row of tiles with TMA, and a warp group multiplies them. The last tile is half outside.
__global__ void pipeline(const __grid_constant__ CUtensorMap map, float* out, int tiles) {
  __shared__ alignas(1024) char stages[STAGES][TILE_BYTES];
  __shared__ uint64_t full[STAGES], empty[STAGES];
  for (int stage = 0; stage < STAGES; stage++) prepare(full + stage, 1), prepare(empty + stage, 128);
  __syncthreads();
  float sums[4] = {};
  if (threadIdx.x == 128) {
#pragma unroll 1
    for (int tile = 0; tile < tiles; tile++) {
      int stage = tile % STAGES, at[] = {tile * COLUMNS, int(blockIdx.x) * ROWS};
      wait(empty + stage, tile / STAGES % 2 ^ 1);
      expect(full + stage, TILE_BYTES);
      ptx::cp_async_bulk_tensor(ptx::space_cluster, ptx::space_global, stages[stage], &map, at, full + stage);
    }
  } else if (threadIdx.x < 128) {
#pragma unroll 1
    for (int tile = 0; tile < tiles; tile++) {
      int stage = tile % STAGES;
      wait(full + stage, tile / STAGES % 2);
      asm volatile("wgmma.fence.sync.aligned;");
      for (int step = 0; step < 4; step++) multiply(sums, stages[stage]);
      asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;" ::: "memory");
      ptx::mbarrier_arrive(empty + stage);
    }
    out[blockIdx.x * 128 + threadIdx.x] = sums[0] + sums[1] + sums[2] + sums[3];
  }
}

// Each block of a pair loads one tile for both.
__global__ void __cluster_dims__(1, 2) multicast(const __grid_constant__ CUtensorMap map) {
  __shared__ alignas(1024) char tiles[2][TILE_BYTES];
  __shared__ uint64_t full;
  int rank = cg::this_cluster().block_rank(), at[] = {rank * COLUMNS, int(blockIdx.x) * ROWS};
  prepare(&full, 1);
  cg::this_cluster().sync();
  if (threadIdx.x == 0) {
    expect(&full, 2 * TILE_BYTES);
    ptx::cp_async_bulk_tensor(ptx::space_cluster, ptx::space_global, tiles[rank], &map, at, &full, uint16_t(3));
  }
  wait(&full, 0);
  cg::this_cluster().sync();
}

__global__ void tile_store(const __grid_constant__ CUtensorMap map) {
  __shared__ alignas(1024) int4 tile[TILE_BYTES / 16];
  for (int at = threadIdx.x; at < TILE_BYTES / 16; at += 128) tile[at] = {at, at, at, at};
  ptx::fence_proxy_async(ptx::space_shared);
  __syncthreads();
  if (threadIdx.x == 0) {
    int at[] = {0, int(blockIdx.x) * ROWS};
    ptx::cp_async_bulk_tensor(ptx::space_global, ptx::space_shared, &map, at, tile);
    ptx::cp_async_bulk_commit_group();
    ptx::cp_async_bulk_wait_group_read(ptx::n32_t<0>());
  }
}

// Three rows of a 3 x 3 convolution's window over a padded image.
__global__ void im2col(const __grid_constant__ CUtensorMap map) {
  __shared__ alignas(1024) char tile[TILE_BYTES];
  __shared__ uint64_t full;
  prepare(&full, 1);
  for (short tap = 0; tap < 3; tap++) {
    expect(&full, TILE_BYTES);
    asm volatile(
        "cp.async.bulk.tensor.4d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes "
        "[%0], [%1, {0, -1, -1, 0}], [%2], {%3, %4};" ::"r"(int(__cvta_generic_to_shared(tile))),
        "l"(&map), "r"(int(__cvta_generic_to_shared(&full))), "h"(short(1)), "h"(tap));
    wait(&full, tap % 2);
  }
}

__global__ void bulk(const char* source, char* target) {
  __shared__ alignas(128) char tile[4096];
  __shared__ uint64_t full;
  prepare(&full, 1);
  expect(&full, sizeof tile);
  ptx::cp_async_bulk(ptx::space_cluster, ptx::space_global, tile, source + blockIdx.x * 4096, 4096, &full);
  wait(&full, 0);
  ptx::cp_async_bulk(ptx::space_global, ptx::space_shared, target + blockIdx.x * 4096, tile, 4096);
  ptx::cp_async_bulk_commit_group();
  ptx::cp_async_bulk_wait_group(ptx::n32_t<0>());
}

// Each block reads its neighbour's shared memory, then sends it 128 bytes with st.async and 512 in bulk.
__global__ void __cluster_dims__(2) neighbours(int* out) {
  __shared__ alignas(128) int mine[128], sent[32], copied[128];
  __shared__ uint64_t full;
  auto cluster = cg::this_cluster();
  int other = cluster.block_rank() ^ 1;
  prepare(&full, 1);
  mine[threadIdx.x] = blockIdx.x;
  cluster.sync();
  int seen = cluster.map_shared_rank(mine, other)[threadIdx.x];
  uint64_t* theirs = cluster.map_shared_rank(&full, other);
  ptx::st_async(cluster.map_shared_rank(sent + threadIdx.x, other), seen, theirs);
  if (threadIdx.x == 0) {
    ptx::cp_async_bulk(ptx::space_cluster, ptx::space_shared, cluster.map_shared_rank(copied, other), mine, 512,
                       theirs);
    expect(&full, 640);
  }
  wait(&full, 0);
  out[blockIdx.x * 32 + threadIdx.x] = sent[threadIdx.x] + copied[threadIdx.x];
  cluster.sync();
}

// cp.async that completes on a cuda::barrier.
__global__ void copy_barrier(const int* source, int* out) {
  __shared__ int copy[64];
#pragma nv_diag_suppress static_var_with_dynamic_init
  __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
  if (threadIdx.x == 0) init(&barrier, 64);
  __syncthreads();
  for (int trip = 0; trip < 2; trip++) {
    cuda::memcpy_async(copy + threadIdx.x, source + trip * 4096 + threadIdx.x, cuda::aligned_size_t<4>(4),
                       barrier);
    barrier.arrive_and_wait();
    out[trip * 64 + threadIdx.x] = copy[63 - threadIdx.x];
    barrier.arrive_and_wait();
  }
}

// Two pairs of warps, each with a barrier whose number is in a register.
__global__ void named(int* out) {
  int pair = threadIdx.x / 64;
  for (int trip = 0; trip <= 3 * pair; trip++) asm volatile("bar.sync %0, 64;" ::"r"(pair + 1));
  out[threadIdx.x] = pair;
}

// Each block waits for the one before it.
__global__ void chain(volatile int* flags) {
  if (threadIdx.x == 0) {
    while (blockIdx.x && !flags[32 * (blockIdx.x - 1)]) continue;
    flags[32 * blockIdx.x] = 1;
  }
}

// As CUTLASS's split-K does it: the whole block spins, with a barrier in the loop.
__global__ void semaphore(volatile int* turn) {
  int seen = -1;
  while (__syncthreads_and(seen != blockIdx.x))
    if (threadIdx.x == 0) seen = *turn;
  if (threadIdx.x == 0) *turn = blockIdx.x + 1;
}

__global__ void grid_barrier(int* out) {
  for (int trip = 0; trip < 3; trip++) cg::this_grid().sync();
  out[blockIdx.x] = 1;
}

__global__ void await(volatile int* flag) {
  while (!*flag) continue;
}
__global__ void release(volatile int* flag) { *flag = 1; }
}

template <class Function>
Function* driver(const char* name) {
  void* function;
  cudaGetDriverEntryPointByVersion(name, &function, 12000, cudaEnableDefault);
  return reinterpret_cast<Function*>(function);
}

constexpr auto HALF = CU_TENSOR_MAP_DATA_TYPE_FLOAT16;
const cuuint32_t ONES[] = {1, 1, 1, 1};

// 256 rows of 480 halves, 1,024 bytes apart.
CUtensorMap matrix(void* data) {
  CUtensorMap map;
  cuuint64_t sizes[] = {480, 256}, strides[] = {1024};
  cuuint32_t box[] = {COLUMNS, ROWS};
  driver<decltype(cuTensorMapEncodeTiled)>("cuTensorMapEncodeTiled")(&map, HALF, 2, data, sizes, strides, box, ONES,
                                                                     {}, {}, {}, {});
  return map;
}

// Two images of 6 rows of 8 pixels, with 64 channels.
CUtensorMap images(void* data) {
  CUtensorMap map;
  cuuint64_t sizes[] = {64, 8, 6, 2}, strides[] = {128, 8 * 128, 48 * 128};
  int corner[] = {-1, -1};
  driver<decltype(cuTensorMapEncodeIm2col)>("cuTensorMapEncodeIm2col")(&map, HALF, 4, data, sizes, strides, corner,
                                                                       corner, 64, 64, ONES, {}, {}, {}, {});
  return map;
}

int main(int, char** argv) {
  std::string name = argv[1];
  char* data;
  cudaMalloc(&data, 1 << 22);
  cudaMemset(data, 0, 1 << 22);
  auto part = [&](int index) { return reinterpret_cast<int*>(data + (1 << 20) + (index << 16)); };
  if (name == "units") {
    pipeline<<<4, 160>>>(matrix(data), reinterpret_cast<float*>(part(0)), 8);
    multicast<<<dim3(2, 2), 64>>>(matrix(data));
    tile_store<<<4, 128>>>(matrix(data));
    im2col<<<1, 1>>>(images(data));
    bulk<<<4, 1>>>(data, reinterpret_cast<char*>(part(1)));
    neighbours<<<4, 32>>>(part(2));
    copy_barrier<<<1, 64>>>(part(3), part(4));
    named<<<1, 128>>>(part(5));
    chain<<<32, 32>>>(part(6));
    semaphore<<<16, 64>>>(part(7));
    int* out = part(8);
    void* arguments[] = {&out};
    cudaLaunchCooperativeKernel(reinterpret_cast<void*>(grid_barrier), 16, 64, arguments);
  } else if (name == "together") {  // the first kernel ends only once the second has run
    cudaStream_t streams[2];
    for (auto& stream : streams) cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
    release<<<1, 1>>>(part(0));
    cudaDeviceSynchronize();
    await<<<1, 1, 0, streams[0]>>>(part(1));
    release<<<1, 1, 0, streams[1]>>>(part(1));
    cudaDeviceSynchronize();
    named<<<1, 128>>>(part(5));
  } else if (name == "regions") {  // the number of blocks tells the launches apart
    named<<<1, 128>>>(part(0));
    nvtxRangePushA("step");
    named<<<2, 128>>>(part(0));
    cudaProfilerStart();
    nvtxRangePushA("inner");
    named<<<3, 128>>>(part(0));
    nvtxRangePop(), nvtxRangePop();
    named<<<4, 128>>>(part(0));
    cudaProfilerStop();
    nvtxRangeId_t range = nvtxRangeStartA("step");
    named<<<5, 128>>>(part(0));
    nvtxRangeEnd(range);
    named<<<6, 128>>>(part(0));
  }
  return cudaDeviceSynchronize();
}
