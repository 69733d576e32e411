// Kernels of many kinds that no GPU file was fitted on, for checking predictions on fresh captures.
//
//   nvcc -O3 -std=c++17 -lineinfo -arch=sm_90 held_out.cu -o held_out
//   ./held_out [NAME...]      with no name, runs them all; each launches one kernel
#include <cuda_fp16.h>
#include <cuda_pipeline.h>
#include <mma.h>

#include <algorithm>
#include <cstdio>
#include <functional>
#include <map>
#include <numeric>
#include <random>
#include <string>
#include <vector>

__device__ int global_thread() { return blockIdx.x * blockDim.x + threadIdx.x; }

__global__ void fp64_horner(const double* in, double* out) {
  double x = in[global_thread()], p = 1, q = 2;
#pragma unroll 8
  for (int k = 0; k < 256; k++) p = p * x + 0.25, q = q * x + p;
  out[global_thread()] = p / q;
}

__global__ void fp64_jacobi(const double* a, double* b, int n) {
  int x = blockIdx.x * 32 + threadIdx.x + 1, y = blockIdx.y * 4 + threadIdx.y + 1;
  for (int z = 1; z <= 16; z++) {
    int i = (z * n + y) * n + x;
    b[i] = 0.4 * a[i] + 0.1 * (a[i - 1] + a[i + 1] + a[i - n] + a[i + n] + a[i - n * n] + a[i + n * n]);
  }
}

__global__ void local_table(const int* keys, int* out, int n) {
  int table[64];
  for (int k = 0; k < 64; k++) table[k] = k;
  for (int k = 0; k < 32; k++) table[keys[k * n + global_thread()]] += k;
  int sum = 0;
  for (int k = 0; k < 64; k++) sum += table[k] * k;
  out[global_thread()] = sum;
}

__global__ void shared_histogram(const int* keys, int* bins, int n) {
  __shared__ int counts[256];
  counts[threadIdx.x] = 0;
  __syncthreads();
  for (int i = global_thread(); i < n; i += gridDim.x * blockDim.x) atomicAdd(counts + keys[i], 1);
  __syncthreads();
  atomicAdd(bins + threadIdx.x, counts[threadIdx.x]);
}

__device__ int warp_scan(int value) {
  for (int d = 1; d < 32; d *= 2) {
    int below = __shfl_up_sync(~0u, value, d);
    if (threadIdx.x % 32 >= d) value += below;
  }
  return value;
}

__global__ void block_scan(const int* in, int* out) {
  __shared__ int totals[32];
  int warp = threadIdx.x / 32, value = warp_scan(in[global_thread()]);
  if (threadIdx.x % 32 == 31) totals[warp] = value;
  __syncthreads();
  if (warp == 0) totals[threadIdx.x] = warp_scan(totals[threadIdx.x]);
  __syncthreads();
  out[global_thread()] = value + (warp ? totals[warp - 1] : 0);
}

__global__ void bitonic_sort(int* data) {
  __shared__ int keys[512];
  int t = threadIdx.x;
  keys[t] = data[global_thread()];
  __syncthreads();
  for (int size = 2; size <= blockDim.x; size *= 2)
    for (int step = size / 2; step; step /= 2) {
      int other = t ^ step;
      if (other > t) {
        int a = keys[t], b = keys[other];
        if ((a > b) == !(t & size)) keys[t] = b, keys[other] = a;
      }
      __syncthreads();
    }
  data[global_thread()] = keys[t];
}

template <class Combine> __device__ float warp_all(float value, Combine combine) {
  for (int d = 16; d; d /= 2) value = combine(value, __shfl_xor_sync(~0u, value, d));
  return value;
}
__device__ float warp_sum(float value) {
  return warp_all(value, [](float a, float b) { return a + b; });
}

__global__ void softmax(const float* in, float* out, int width) {
  int row = global_thread() / 32 * width, lane = threadIdx.x % 32;
  float top = -1e30f, sum = 0;
  for (int k = lane; k < width; k += 32) top = fmaxf(top, in[row + k]);
  top = warp_all(top, [](float a, float b) { return fmaxf(a, b); });
  for (int k = lane; k < width; k += 32) sum += __expf(in[row + k] - top);
  float scale = 1 / warp_sum(sum);
  for (int k = lane; k < width; k += 32) out[row + k] = __expf(in[row + k] - top) * scale;
}

__global__ void layer_norm(const float4* in, const float4* gain, float4* out) {
  __shared__ float sums[8], squares[8];
  float4 v = in[global_thread()], g = gain[threadIdx.x];
  float sum = warp_sum(v.x + v.y + v.z + v.w), square = warp_sum(v.x * v.x + v.y * v.y + v.z * v.z + v.w * v.w);
  if (threadIdx.x % 32 == 0) sums[threadIdx.x / 32] = sum, squares[threadIdx.x / 32] = square;
  __syncthreads();
  sum = square = 0;
  for (int w = 0; w < 8; w++) sum += sums[w], square += squares[w];
  float mean = sum / 1024, r = rsqrtf(square / 1024 - mean * mean + 1e-5f);
  out[global_thread()] = {(v.x - mean) * r * g.x, (v.y - mean) * r * g.y, (v.z - mean) * r * g.z, (v.w - mean) * r * g.w};
}

__constant__ float filter[7][7];

__global__ void convolution(const float* in, float* out, int pitch) {
  __shared__ float tile[22][38];
  int x0 = blockIdx.x * 32, y0 = blockIdx.y * 16;
  for (int y = threadIdx.y; y < 22; y += 16)
    for (int x = threadIdx.x; x < 38; x += 32) tile[y][x] = in[(y0 + y) * pitch + x0 + x];
  __syncthreads();
  float sum = 0;
  for (int y = 0; y < 7; y++)
    for (int x = 0; x < 7; x++) sum += filter[y][x] * tile[threadIdx.y + y][threadIdx.x + x];
  out[(y0 + threadIdx.y) * pitch + x0 + threadIdx.x] = sum;
}

__global__ void gather(const int* index, const float* in, float* out) { out[global_thread()] = in[index[global_thread()]]; }
__global__ void scatter(const int* index, const float* in, float* out) { out[index[global_thread()]] = in[global_thread()]; }

__global__ void special_functions(const float* in, float* out) {
  float x = in[global_thread()];
#pragma unroll 4
  for (int k = 0; k < 32; k++) x = __sinf(x) + __log2f(1.5f + __cosf(x)) * rsqrtf(2 + x * x);
  out[global_thread()] = x;
}

__global__ void integer_hash(const int* in, int* out) {
  unsigned h = in[global_thread()];
#pragma unroll 4
  for (unsigned k = 0; k < 64; k++) {
    h = (h ^ h >> 15) * 0x2c1b3c6du;
    h = __funnelshift_l(h, h, 13) + __popc(h) + k;
    h ^= h >> 12;
  }
  out[global_thread()] = h;
}

// A warp computes 32 x 32 results on the tensor cores.
__global__ void tensor_gemm(const half* a, const half* b, float* c, int n) {
  using namespace nvcuda::wmma;
  int row = blockIdx.y * 64 + threadIdx.x / 64 * 32, column = blockIdx.x * 64 + threadIdx.x / 32 % 2 * 32;
  fragment<matrix_a, 16, 16, 16, half, row_major> left[2];
  fragment<matrix_b, 16, 16, 16, half, col_major> right[2];
  fragment<accumulator, 16, 16, 16, float> sums[4];
  for (auto& sum : sums) fill_fragment(sum, 0);
  for (int k = 0; k < n; k += 16) {
    for (int i = 0; i < 2; i++) {
      load_matrix_sync(left[i], a + (row + 16 * i) * n + k, n);
      load_matrix_sync(right[i], b + (column + 16 * i) * n + k, n);
    }
    for (int i = 0; i < 4; i++) mma_sync(sums[i], left[i / 2], right[i % 2], sums[i]);
  }
  for (int i = 0; i < 4; i++)
    store_matrix_sync(c + (row + i / 2 * 16) * n + column + i % 2 * 16, sums[i], n, mem_row_major);
}

__global__ void half_polynomial(const half2* in, half2* out) {
  half2 x = in[global_thread()], p = x, q = x;
#pragma unroll 16
  for (int k = 0; k < 192; k++) p = __hfma2(p, x, q), q = __hfma2(q, x, x);
  out[global_thread()] = __hadd2(p, q);
}

__global__ void async_pipeline(const float4* in, float* out, int tiles) {
  __shared__ float4 stage[2][256];
  const float4* mine = in + size_t(blockIdx.x) * tiles * 256 + threadIdx.x;
  __pipeline_memcpy_async(&stage[0][threadIdx.x], mine, 16);
  __pipeline_commit();
  float sum = 0;
  for (int t = 0; t < tiles; t++) {
    if (t + 1 < tiles) __pipeline_memcpy_async(&stage[(t + 1) % 2][threadIdx.x], mine + (t + 1) * 256, 16);
    __pipeline_commit();
    __pipeline_wait_prior(1);
    __syncthreads();
    float4 v = stage[t % 2][255 - threadIdx.x];
    sum += v.x * v.y + v.z * v.w;
    __syncthreads();
  }
  out[global_thread()] = sum;
}

__global__ void bfs_step(const int* start, const int* edges, const int* level, int* reached) {
  int v = global_thread();
  if (level[v] != 0) return;
  for (int e = start[v]; e < start[v + 1]; e++)
    if (level[edges[e]] > 1) reached[edges[e]] = 1;
}

__global__ void binary_search(const int* sorted, int n, const int* keys, int* out) {
  int key = keys[global_thread()], low = 0, high = n;
  while (low < high) {
    int middle = (low + high) / 2;
    if (sorted[middle] < key) low = middle + 1; else high = middle;
  }
  out[global_thread()] = low;
}

static std::mt19937 generator;

template <class T> T* upload(const std::vector<T>& host) {
  T* device = nullptr;
  cudaMalloc(&device, host.size() * sizeof(T));
  cudaMemcpy(device, host.data(), host.size() * sizeof(T), cudaMemcpyHostToDevice);
  return device;
}
template <class T, class Draw> T* drawn(size_t n, Draw draw) {
  std::vector<T> host(n);
  std::generate(host.begin(), host.end(), draw);
  return upload(host);
}
template <class T = float> T* reals(size_t n) { return drawn<T>(n, [] { return T(0.1f + generator() % 800 / 1000.f); }); }
int* integers(size_t n, int below) { return drawn<int>(n, [=] { return int(generator() % below); }); }

int main(int argc, char** argv) {
  constexpr int K = 1 << 10, M = 1 << 20;
  const std::map<std::string, std::function<void()>> all = {
      {"async_pipeline", [] { async_pipeline<<<264, 256>>>((float4*)reals(264 * 32 * K), reals(66 * K), 32); }},
      {"bfs_step", [] {
         std::vector<int> start{0};
         for (int v = 0; v < 64 * K; v++) start.push_back(start.back() + 1 + generator() % 16);
         bfs_step<<<256, 256>>>(upload(start), integers(start.back(), 64 * K), integers(64 * K, 4), integers(64 * K, 1));
       }},
      {"binary_search", [] {
         binary_search<<<256, 256>>>(drawn<int>(M, [next = 0]() mutable { return next += 3; }), M,
                                     integers(64 * K, 3 * M), integers(64 * K, 1));
       }},
      {"bitonic_sort", [] { bitonic_sort<<<132, 512>>>(integers(66 * K, M)); }},
      {"block_scan", [] { block_scan<<<1024, 1024>>>(integers(M, 100), integers(M, 1)); }},
      {"convolution", [] {
         cudaMemcpyToSymbol(filter, reals(49), sizeof filter, 0, cudaMemcpyDeviceToDevice);
         convolution<<<dim3(24, 32), dim3(32, 16)>>>(reals(M), reals(M), 800);
       }},
      {"fp64_horner", [] { fp64_horner<<<792, 256>>>(reals<double>(198 * K), reals<double>(198 * K)); }},
      {"fp64_jacobi", [] { fp64_jacobi<<<dim3(8, 64), dim3(32, 4)>>>(reals<double>(2 * M), reals<double>(2 * M), 258); }},
      {"gather", [] { gather<<<2048, 256>>>(integers(M / 2, 8 * M), reals(8 * M), reals(M / 2)); }},
      {"half_polynomial", [] { half_polynomial<<<1056, 256>>>((half2*)reals<half>(M), (half2*)reals<half>(M)); }},
      {"integer_hash", [] { integer_hash<<<792, 256>>>(integers(198 * K, M), integers(198 * K, 1)); }},
      {"layer_norm", [] { layer_norm<<<3072, 256>>>((float4*)reals(3 * M), (float4*)reals(K), (float4*)reals(3 * M)); }},
      {"local_table", [] { local_table<<<264, 128>>>(integers(33 * 32 * K, 64), integers(33 * K, 1), 33 * K); }},
      {"scatter", [] { scatter<<<2048, 256>>>(integers(M / 2, 2 * M), reals(M / 2), reals(2 * M)); }},
      {"shared_histogram", [] { shared_histogram<<<264, 256>>>(integers(M, 256), integers(256, 1), M); }},
      {"softmax", [] { softmax<<<512, 128>>>(reals(2 * M), reals(2 * M), 1024); }},
      {"special_functions", [] { special_functions<<<792, 256>>>(reals(198 * K), reals(198 * K)); }},
      {"tensor_gemm", [] { tensor_gemm<<<dim3(12, 12), 128>>>(reals<half>(M), reals<half>(M), reals(M), 768); }},
  };
  std::vector<std::string> names(argv + 1, argv + argc);
  if (names.empty())
    for (auto& workload : all) names.push_back(workload.first);
  for (auto& name : names) {
    if (!all.count(name)) return fprintf(stderr, "no workload is called %s\n", name.c_str()), 2;
    generator.seed(11);
    all.at(name)();
    cudaDeviceSynchronize();
    if (cudaError_t error = cudaGetLastError()) return fprintf(stderr, "%s: %s\n", name.c_str(), cudaGetErrorString(error)), 1;
  }
}
