// Changes to kernels that no figure was fitted on. Each group is one computation, and its first launch the baseline.
// Prints launches.csv.
//
//   nvcc -O3 -std=c++17 -arch=sm_90 changes.cu -o changes
#include <cstdio>

// SMALL_L1 loads as CACHED does; as a kernel of its own, it can have its own carve-out.
enum Way { CACHED, BYPASS, SMALL_L1 };
template <Way WAY> __device__ float load(const float* at) { return WAY == BYPASS ? __ldcg(at) : __ldca(at); }
__device__ int me() { return blockIdx.x * blockDim.x + threadIdx.x; }
__device__ int everyone() { return gridDim.x * blockDim.x; }

// A thread evaluates a polynomial whose 20 coefficients lie `apart`, with `pitch` between the threads' first ones.
template <Way WAY> __global__ void horner(const float* in, float* out, int n, int pitch, int apart) {
  for (int i = me(); i < n; i += everyone()) {
    float value = 0;
#pragma unroll 2
    for (int k = 0; k < 20; k++) value = value * 0.5f + load<WAY>(in + i * pitch + k * apart);
    out[i] = value;
  }
}

// A warp reads its row three times: for the mean, for the variance, and to scale it.
template <Way WAY> __global__ void standardise(const float* in, float* out, int rows, int width, int) {
  for (int row = me() / 32; row < rows; row += everyone() / 32) {
    const float* x = in + row * width + threadIdx.x % 32;
    float mean = 0, squares = 0;
#pragma unroll 4
    for (int i = 0; i < width; i += 32) mean += load<WAY>(x + i);
    for (int lanes = 16; lanes; lanes /= 2) mean += __shfl_xor_sync(~0u, mean, lanes);
#pragma unroll 4
    for (int i = 0; i < width; i += 32) { float d = load<WAY>(x + i) - mean; squares += d * d; }
    for (int lanes = 16; lanes; lanes /= 2) squares += __shfl_xor_sync(~0u, squares, lanes);
#pragma unroll 4
    for (int i = 0; i < width; i += 32) out[x + i - in] = (load<WAY>(x + i) - mean) * squares;
  }
}

// The second matrix has `row_step` between its rows and `column_step` between its columns.
template <Way WAY> __global__ void product(const float* in, float* out, int depth, int row_step, int column_step) {
  int column = me(), row = blockIdx.y * blockDim.y + threadIdx.y;
  const float* right = in + (1 << 22) + column * column_step;
  float sum = 0;
#pragma unroll 4
  for (int k = 0; k < depth; k++) sum += load<WAY>(in + row * depth + k) * load<WAY>(right + k * row_step);
  out[row * everyone() + column] = sum;
}

template <Way WAY> __global__ void laplace(const float* in, float* out, int planes, int width, int plane) {
  int at = plane + (blockIdx.y * blockDim.y + threadIdx.y) * width + me();
#pragma unroll 1
  for (int z = 0; z < planes; z++, at += plane) {
    const float* x = in + at;
    out[at] = load<WAY>(x - 1) + load<WAY>(x + 1) + load<WAY>(x - width) + load<WAY>(x + width) +
              load<WAY>(x - plane) + load<WAY>(x + plane) - 6 * load<WAY>(x);
  }
}

__global__ void flip(const float* in, float* out, int side, int scatters_reads, int) {
  int x = me(), y = blockIdx.y * blockDim.y + threadIdx.y, along = y * side + x, across = x * side + y;
  out[scatters_reads ? along : across] = in[scatters_reads ? across : along];
}

// Updates one field of records of `fields` floats.
__global__ void advance(const float* in, float* out, int n, int fields, int) {
  for (int i = me(); i < n; i += everyone()) out[i * fields] += 0.01f * in[i];
}

template <class T> __global__ void scale(const float* in, float* out, int n, int offset, int) {
#pragma unroll 1
  for (int i = me(); i < n / int(sizeof(T) / sizeof(float)); i += everyone()) {
    T value = reinterpret_cast<const T*>(in + offset)[i];
    value.x *= 2;
    reinterpret_cast<T*>(out + offset)[i] = value;
  }
}

// Every block walks the same table, from a place of its own.
template <Way WAY> __global__ void correlate(const float* in, float* out, int steps, int table, int) {
  float sum = 0;
  int at = blockIdx.x * 7 * 256 + threadIdx.x;
#pragma unroll 4
  for (int step = 0; step < steps; step++, at += 256) sum += load<WAY>(in + (at & table - 1));
  out[me()] = sum;
}

float *in, *out;
using Kernel = void (*)(const float*, float*, int, int, int);

void run(const char* group, const char* variant, Kernel kernel, dim3 grid, dim3 block, int a, int b, int c, int carve_out = 0) {
  cudaFuncSetAttribute(kernel, cudaFuncAttributePreferredSharedMemoryCarveout, carve_out);
  kernel<<<grid, block>>>(in, out, a, b, c);
  printf("%s,%s\n", group, cudaDeviceSynchronize() || cudaGetLastError() ? "failed" : variant);
}

int main() {
  constexpr int SMS = 132, FULL = 8 * SMS, POINTS = SMS * 4096, PLANE = 512 * 528;
  cudaMalloc(&in, 1 << 29), cudaMalloc(&out, 1 << 29);
  cudaMemset(in, 0, 1 << 29), cudaMemset(out, 0, 1 << 29);
  puts("group,variant");
  run("horner", "base", horner<CACHED>, FULL, 256, POINTS, 20, 1);
  run("horner", "24 warps", horner<CACHED>, 3 * SMS, 256, POINTS, 20, 1);
  run("horner", "bypass", horner<BYPASS>, FULL, 256, POINTS, 20, 1);
  run("horner", "small L1", horner<SMALL_L1>, FULL, 256, POINTS, 20, 1, 100);
  run("horner", "by columns", horner<CACHED>, FULL, 256, POINTS, 1, POINTS);
  run("standardise", "base", standardise<CACHED>, FULL, 256, 8 * FULL, 1280, 0);
  run("standardise", "16 warps", standardise<CACHED>, 2 * SMS, 256, 8 * FULL, 1280, 0);
  run("standardise", "bypass", standardise<BYPASS>, FULL, 256, 8 * FULL, 1280, 0);
  run("standardise", "small L1", standardise<SMALL_L1>, FULL, 256, 8 * FULL, 1280, 0, 100);
  run("product", "base", product<CACHED>, {16, 66}, {32, 8}, 96, 512, 1);
  run("product", "bypass", product<BYPASS>, {16, 66}, {32, 8}, 96, 512, 1);
  run("product", "small L1", product<SMALL_L1>, {16, 66}, {32, 8}, 96, 512, 1, 100);
  run("product", "transposed", product<CACHED>, {16, 66}, {32, 8}, 96, 1, 96);
  run("product", "transposed and padded", product<CACHED>, {16, 66}, {32, 8}, 96, 1, 97);
  run("laplace", "base", laplace<CACHED>, {16, 66}, {32, 8}, 16, 512, PLANE);
  run("laplace", "bypass", laplace<BYPASS>, {16, 66}, {32, 8}, 16, 512, PLANE);
  run("laplace", "small L1", laplace<SMALL_L1>, {16, 66}, {32, 8}, 16, 512, PLANE, 100);
  run("laplace", "narrow blocks", laplace<CACHED>, {64, 22}, {8, 24}, 16, 512, PLANE);
  run("flip", "base", flip, {48, 192}, {32, 8}, 1536, 0, 0);
  run("flip", "scattered reads", flip, {48, 192}, {32, 8}, 1536, 1, 0);
  run("flip", "8 x 32 blocks", flip, {192, 48}, {8, 32}, 1536, 0, 0);
  run("advance", "base", advance, FULL, 256, 4 * POINTS, 1, 0);
  run("advance", "3 fields", advance, FULL, 256, 4 * POINTS, 3, 0);
  run("advance", "12 fields", advance, FULL, 256, 4 * POINTS, 12, 0);
  run("scale", "base", scale<float1>, FULL, 256, 12 * POINTS, 0, 0);
  run("scale", "16 warps", scale<float1>, 2 * SMS, 256, 12 * POINTS, 0, 0);
  run("scale", "float4", scale<float4>, FULL, 256, 12 * POINTS, 0, 0);
  run("scale", "misaligned", scale<float1>, FULL, 256, 12 * POINTS, 3, 0);
  run("correlate", "base", correlate<CACHED>, FULL, 256, 128, 1 << 14, 0);
  run("correlate", "bypass", correlate<BYPASS>, FULL, 256, 128, 1 << 14, 0);
  run("correlate", "small L1", correlate<SMALL_L1>, FULL, 256, 128, 1 << 14, 0, 100);
  run("correlate", "1 MB table", correlate<CACHED>, FULL, 256, 128, 1 << 18, 0);
}
