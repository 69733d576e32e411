// y = alpha A x + beta y for a symmetric A, stored as its lower triangle by columns: the three algorithms that
// the `symv` generator describes. Each result is checked against the host's, in extended precision.
//
//   nvcc -O3 -std=c++17 -lineinfo -arch=sm_90 symv.cu -o symv
//   ./symv N...        runs naive, generic and reuse in single precision, then in double, at each size
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <limits>
#include <random>
#include <vector>

constexpr int EDGE = 64, ROWS = 4, STRIP = 16, STRIPS = EDGE / STRIP, PITCH = EDGE + 3;
constexpr int HALF = EDGE / 2, GROUPS = EDGE * ROWS / HALF;

// A thread a row: coalesced left of the diagonal, then down its own column.
template <class T>
__global__ void symv_naive(int n, size_t lda, T alpha, const T* __restrict__ a, const T* __restrict__ x, T beta,
                           T* y) {
  const int origin = blockIdx.x * EDGE, row = origin + threadIdx.x, after = min(origin + EDGE, n);
  if (row >= n) return;
  T total = 0;
#pragma unroll 4
  for (int column = 0; column < origin; column++) total += a[column * lda + row] * x[column];
  for (int column = origin; column < after; column++)
    total += a[min(row, column) * lda + max(row, column)] * x[column];
#pragma unroll 4
  for (int below = after; below < n; below++) total += a[row * lda + below] * x[below];
  y[row] = alpha * total + beta * y[row];
}

template <class T>
struct Staged {
  T cells[STRIP * PITCH];
  alignas(16) T own_x[EDGE], other_x[EDGE];
};

// One thread of 64 x 4, which take a 64 x 64 tile as four strips, four elements a thread in each.
template <class T>
struct Tiled {
  const int n;
  const size_t lda;
  const T* __restrict__ a;
  const T* __restrict__ x;
  Staged<T>& staged;
  const int lane = threadIdx.x, quarter = threadIdx.y, thread = quarter * EDGE + lane;
  const int origin = blockIdx.x * EDGE, row = origin + lane;
  const int across = thread % STRIP, down = thread / STRIP;  // the same threads, as 16 x 16
  T total = 0;

  __device__ T& strip(int r, int c) { return staged.cells[r * PITCH + c]; }
  __device__ T& cell(int r, int c) { return staged.cells[r * (HALF + 1) + c]; }

  // Pointer redirecting: a row past the edge reads the last row, and meets a zero of x or is discarded.
  __device__ T entry(int r, int c) { return __ldg(a + c * lda + min(r, n - 1)); }

  __device__ void stage_x(T* target, int first) {
    if (quarter == 0) target[lane] = first + lane < n ? __ldg(x + first + lane) : 0;
  }

  __device__ void add_groups(T partial, int half) {
    const int place = thread % HALF, group = thread / HALF;
    cell(group, place) = partial;
    __syncthreads();
    if (group == half)
      for (int at = 0; at < GROUPS; at++) total += cell(at, place);
    __syncthreads();
  }

  // Recursive blocking: a quarter of the diagonal tile goes through shared memory, mirrored if it is on the diagonal.
  template <int DOWN, int ACROSS>
  __device__ void piece() {
    const int place = thread % HALF, group = thread / HALF, first = group * (HALF / GROUPS);
    for (int step = 0; step < HALF; step += GROUPS) {
      const int column = origin + ACROSS * HALF + group + step;
      cell(place, group + step) = column < n ? entry(origin + DOWN * HALF + place, column) : 0;
    }
    __syncthreads();
    if (DOWN == ACROSS) {
      for (int k = 0; k < HALF / GROUPS; k++)
        if (first + k < place) cell(first + k, place) = cell(place, first + k);
      __syncthreads();
    }
    T straight = 0, mirrored = 0;
    for (int k = 0; k < HALF / GROUPS; k++) {
      straight += cell(place, first + k) * staged.own_x[ACROSS * HALF + first + k];
      if (DOWN != ACROSS) mirrored += cell(first + k, place) * staged.own_x[DOWN * HALF + first + k];
    }
    __syncthreads();
    add_groups(straight, DOWN);
    if (DOWN != ACROSS) add_groups(mirrored, ACROSS);
  }

  __device__ void diagonal() {
    stage_x(staged.own_x, origin);
    piece<0, 0>();
    piece<1, 1>();
    piece<1, 0>();
  }

  // Multiplies this thread's elements of a strip, left of the diagonal, into its row's sum.
  __device__ void direct(int tile, int which, T (&values)[ROWS]) {
    const int first = which * STRIP + quarter * ROWS;
    for (int at = 0; at < ROWS; at++) values[at] = entry(row, tile * EDGE + first + at);
    for (int at = 0; at < ROWS; at++) total += values[at] * staged.other_x[first + at];
  }

  // The sum of each of a tile's columns, from 16 partial sums, for the first 64 threads.
  __device__ T column_sum(const T (&sums)[STRIPS]) {
    for (int which = 0; which < STRIPS; which++) strip(across, which * STRIP + down) = sums[which];
    __syncthreads();
    T sum = 0;
    if (quarter == 0)
      for (int at = 0; at < STRIP; at++) sum += strip(at, lane);
    __syncthreads();
    return sum;
  }

  __device__ bool owns_row() { return quarter == 0 && row < n; }

  __device__ T row_sum() {
    strip(quarter, lane) = total;
    __syncthreads();
    T sum = 0;
    if (owns_row())
      for (int at = 0; at < ROWS; at++) sum += strip(at, lane);
    return sum;
  }
};

// No workspace: a block also reads the tiles below its diagonal one, and transposes them.
template <class T>
__global__ void symv_generic(int n, size_t lda, T alpha, const T* a, const T* x, T beta, T* y) {
  __shared__ Staged<T> staged;
  Tiled<T> t{n, lda, a, x, staged};
  t.diagonal();
  T values[ROWS], sums[STRIPS] = {};
  for (int tile = 0; tile < blockIdx.x; tile++) {
    t.stage_x(staged.other_x, tile * EDGE);
    __syncthreads();
#pragma unroll
    for (int which = 0; which < STRIPS; which++) t.direct(tile, which, values);
    __syncthreads();
  }
  for (int first = t.origin + EDGE; first < n; first += EDGE) {
    t.stage_x(staged.other_x, first);
#pragma unroll
    for (int which = 0; which < STRIPS; which++) {
      for (int at = 0; at < ROWS; at++) {
        const int column = t.quarter * ROWS + at;
        t.strip(column, t.lane) = t.entry(first + t.lane, t.origin + which * STRIP + column);
      }
      __syncthreads();
      for (int at = 0; at < ROWS; at++)
        sums[which] += t.strip(t.down, t.across * ROWS + at) * staged.other_x[t.across * ROWS + at];
      __syncthreads();
    }
  }
  t.total += t.column_sum(sums);
  const T sum = t.row_sum();
  if (t.owns_row()) y[t.row] = alpha * sum + beta * y[t.row];
}

// Each tile left of the diagonal is read once. Its transposed product goes to the workspace.
template <class T>
__global__ void symv_reuse(int n, size_t lda, const T* a, const T* x, T* work) {
  __shared__ Staged<T> staged;
  Tiled<T> t{n, lda, a, x, staged};
  t.diagonal();
  work += blockIdx.x * lda;
  for (int tile = 0; tile < blockIdx.x; tile++) {
    t.stage_x(staged.other_x, tile * EDGE);
    __syncthreads();
    T values[ROWS], sums[STRIPS] = {};
#pragma unroll
    for (int which = 0; which < STRIPS; which++) {
      t.direct(tile, which, values);
      const T own_x = staged.own_x[t.lane];
      for (int at = 0; at < ROWS; at++) t.strip(t.quarter * ROWS + at, t.lane) = values[at] * own_x;
      __syncthreads();
      for (int at = 0; at < ROWS; at++) sums[which] += t.strip(t.down, t.across * ROWS + at);
      __syncthreads();
    }
    const T sum = t.column_sum(sums);
    if (t.quarter == 0) work[tile * EDGE + t.lane] = sum;
  }
  const T sum = t.row_sum();
  if (t.owns_row()) work[t.row] = sum;
}

template <class T>
__global__ void symv_reuse_sum(int n, size_t lda, T alpha, const T* work, T beta, T* y) {
  const int row = blockIdx.x * EDGE + threadIdx.x;
  if (row >= n) return;
  T total = 0;
#pragma unroll 4
  for (int block = blockIdx.x; block < gridDim.x; block++) total += work[block * lda + row];
  y[row] = alpha * total + beta * y[row];
}

void check(cudaError_t error) {
  if (error) fprintf(stderr, "%s\n", cudaGetErrorString(error)), exit(1);
}

template <class T>
struct OnDevice {
  T* data;
  explicit OnDevice(const std::vector<T>& host) {
    check(cudaMalloc(&data, host.size() * sizeof(T)));
    check(cudaMemcpy(data, host.data(), host.size() * sizeof(T), cudaMemcpyHostToDevice));
  }
  ~OnDevice() { cudaFree(data); }
};

// Whatever an algorithm must not use is NaN: the upper triangle, the padding and the workspace.
template <class T>
bool run(int n, const char* precision) {
  const size_t lda = (n + 31) / 32 * 32;
  const int blocks = (n + EDGE - 1) / EDGE;
  const T alpha = 1.5, beta = -0.75;
  std::mt19937 generator(n);
  std::uniform_real_distribution<T> draw(-1, 1);
  std::vector<T> a(lda * n, NAN), x(n), y(n), found(n);
  std::vector<long double> wanted(n), scale(n);
  auto add = [&](int row, long double term) { wanted[row] += term, scale[row] += fabsl(term); };
  for (int i = 0; i < n; i++) x[i] = draw(generator), y[i] = draw(generator), add(i, (long double)beta * y[i]);
  for (int column = 0; column < n; column++)
    for (int row = column; row < n; row++) {
      const long double value = a[column * lda + row] = draw(generator);
      add(row, alpha * value * x[column]);
      if (row != column) add(column, alpha * value * x[row]);
    }

  OnDevice<T> matrix(a), vector(x), work(std::vector<T>(lda * blocks, NAN));
  bool passed = true;
  int algorithm = 0;
  for (const char* name : {"naive", "generic", "reuse"}) {
    OnDevice<T> result(y);
    const dim3 tiled(EDGE, ROWS);
    switch (algorithm++) {
      case 0: symv_naive<<<blocks, EDGE>>>(n, lda, alpha, matrix.data, vector.data, beta, result.data); break;
      case 1: symv_generic<<<blocks, tiled>>>(n, lda, alpha, matrix.data, vector.data, beta, result.data); break;
      default:
        symv_reuse<<<blocks, tiled>>>(n, lda, matrix.data, vector.data, work.data);
        symv_reuse_sum<<<blocks, EDGE>>>(n, lda, alpha, work.data, beta, result.data);
    }
    check(cudaGetLastError());
    check(cudaMemcpy(found.data(), result.data, n * sizeof(T), cudaMemcpyDeviceToHost));
    double worst = 0;  // in units of rounding, relative to the sum of the terms' magnitudes
    for (int i = 0; i < n; i++) {
      const double error = fabsl(found[i] - wanted[i]) / scale[i] / std::numeric_limits<T>::epsilon();
      worst = std::isnan(error) ? INFINITY : fmax(worst, error);
    }
    const bool is_right = worst <= 8;
    printf("%s %s n=%d: %s, worst error %.2f epsilon\n", name, precision, n, is_right ? "ok" : "WRONG", worst);
    passed &= is_right;
  }
  return passed;
}

int main(int argc, char** argv) {
  if (argc < 2) return fprintf(stderr, "usage: symv N...\n"), 2;
  bool passed = true;
  for (int at = 1; at < argc; at++) {
    const int n = atoi(argv[at]);
    if (n < 1 || n > 32768) return fprintf(stderr, "a size must be 1 to 32768, not %s\n", argv[at]), 2;
    passed &= run<float>(n, "single") & run<double>(n, "double");
  }
  return !passed;
}
