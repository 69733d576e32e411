// Small programs that capture finds hard: ./programs NAME [ARGUMENT]. Build with -rdc=true -lineinfo.
#include <cstdio>
#include <cstdlib>
#include <string>

extern "C" {

// The trips of the loop depend on the lane and the warp, and raise no event.
__global__ void collatz(int* out) {
  int steps = 0, i = blockIdx.x * blockDim.x + threadIdx.x;
  for (unsigned n = i + 1; n != 1; steps++) n = n % 2 ? 3 * n + 1 : n / 2;
  out[i] = steps;
}

// Only the inner loop raises events.
__global__ void nested(int* data, int rows, int columns) {
  int sum = 0;
#pragma unroll 1
  for (int r = 0; r < rows; r++) {
#pragma unroll 1
    for (int c = 0; c < columns; c++) sum += data[(r * columns + c) * 32 + threadIdx.x];
    sum *= sum;
  }
  data[threadIdx.x] = sum;
}

__device__ __noinline__ int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }
__device__ __noinline__ int fetch(const int* anywhere) { return anywhere[threadIdx.x]; }

__global__ void calls(int* data) {
  extern __shared__ int copy[];
  copy[threadIdx.x] = fetch(data);
  __syncthreads();
  data[threadIdx.x] = fibonacci(threadIdx.x % 5) + fetch(copy);
  if (threadIdx.x == 0) printf("hello from the GPU\n");
}

__global__ void cases(int* data) {
  float x = threadIdx.x;
  switch (threadIdx.x % 7) {
    case 0: x = data[40]; break;
    case 1: x = sinf(x); break;
    case 2: x *= x;
    case 3: x += data[4]; break;
    case 4: data[100 + threadIdx.x] = 1; break;
    case 5: return;
  }
  data[200 + threadIdx.x] = x;
}

__global__ void fill(int* data, int n) {
  for (int i = threadIdx.x; i < n; i += blockDim.x) data[i] = i;
}
}

int main(int, char** argv) {
  std::string name = argv[1];
  int* data;
  cudaMalloc(&data, 1 << 24);
  cudaMemset(data, 0, 1 << 24);
  if (name == "paths") {
    collatz<<<4, 64>>>(data);
    nested<<<2, 32>>>(data, 5, 3);
    calls<<<1, 48, 192>>>(data);
    cases<<<1, 64>>>(data);
  } else if (name == "graph") {
    cudaStream_t stream;
    cudaGraph_t graph;
    cudaGraphExec_t runnable;
    cudaStreamCreate(&stream);
    cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
    fill<<<1, 32, 64, stream>>>(data, 64);
    nested<<<1, 32, 0, stream>>>(data, 2, 2);
    cudaStreamEndCapture(stream, &graph);
    cudaGraphInstantiate(&runnable, graph, 0);
    for (int repeat = 0; repeat < 2; repeat++) cudaGraphLaunch(runnable, stream);
  } else if (name == "growing") {
    for (int n : {32, 1 << 22, 64}) fill<<<1, 32>>>(data, n);
  } else if (name == "many") {
    for (int launch = 1; launch <= 2000; launch++) fill<<<1, 32>>>(data, launch);
  } else if (name == "crash") {
    fill<<<1, 32>>>(data, 32);
    cudaDeviceSynchronize();
    abort();
  } else if (name == "fickle") {  // does more work each time that it runs
    FILE* runs = fopen(argv[2], "a");
    fputc('x', runs);
    fill<<<1, 32>>>(data, 320 * ftell(runs));
    fclose(runs);
  }
  return cudaDeviceSynchronize();
}
