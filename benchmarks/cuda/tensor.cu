// Micro-benchmarks of the H100's tensor cores: mma.sync and wgmma. Prints `name,value,unit` rows.
//
//   nvcc -O3 -std=c++17 -gencode=arch=compute_90a,code=sm_90a tensor.cu -o tensor && ./tensor
//
// Everything runs on one SM, and on zeros, so the power limit plays no part.
#include "micro.cuh"

__device__ double zeros[64];

// An mma.sync shape. Operands %0-%3 are the sums, %4-%11 are A and %12-%15 are B; each shape uses some.
#define MMA(Name, Sum, s, Input, i, shape, D, A, B)                                                    \
  struct Name {                                                                                        \
    using S = Sum;                                                                                     \
    using I = Input;                                                                                   \
    static __device__ void issue(S* d, const I* x) {                                                   \
      asm volatile("mma.sync.aligned." shape " " D ", " A ", " B ", " D ";"                            \
                   : "+" s(d[0]), "+" s(d[1]), "+" s(d[2]), "+" s(d[3])                                \
                   : i(x[0]), i(x[1]), i(x[2]), i(x[3]), i(x[4]), i(x[5]), i(x[6]), i(x[7]), i(x[8]),  \
                     i(x[9]), i(x[10]), i(x[11]));                                                     \
    }                                                                                                  \
  }
#define D2 "{%0,%1}"
#define D4 "{%0,%1,%2,%3}"
#define A1 "{%4}"
#define A2 "{%4,%5}"
#define A4 "{%4,%5,%6,%7}"
#define A8 "{%4,%5,%6,%7,%8,%9,%10,%11}"
#define B1 "{%12}"
#define B2 "{%12,%13}"
#define B4 "{%12,%13,%14,%15}"
MMA(F16K16, float, "f", int, "r", "m16n8k16.row.col.f32.f16.f16.f32", D4, A4, B2);
MMA(F16K8, float, "f", int, "r", "m16n8k8.row.col.f32.f16.f16.f32", D4, A2, B1);
MMA(HalfSumK16, int, "r", int, "r", "m16n8k16.row.col.f16.f16.f16.f16", D2, A4, B2);
MMA(HalfSumK8, int, "r", int, "r", "m16n8k8.row.col.f16.f16.f16.f16", D2, A2, B1);
MMA(Bf16K16, float, "f", int, "r", "m16n8k16.row.col.f32.bf16.bf16.f32", D4, A4, B2);
MMA(Bf16K8, float, "f", int, "r", "m16n8k8.row.col.f32.bf16.bf16.f32", D4, A2, B1);
MMA(Tf32K8, float, "f", int, "r", "m16n8k8.row.col.f32.tf32.tf32.f32", D4, A4, B2);
MMA(Tf32K4, float, "f", int, "r", "m16n8k4.row.col.f32.tf32.tf32.f32", D4, A2, B1);
MMA(S8K32, int, "r", int, "r", "m16n8k32.row.col.s32.s8.s8.s32", D4, A4, B2);
MMA(F64M8, double, "d", double, "d", "m8n8k4.row.col.f64.f64.f64.f64", D2, A1, B1);
MMA(F64K4, double, "d", double, "d", "m16n8k4.row.col.f64.f64.f64.f64", D4, A2, B1);
MMA(F64K8, double, "d", double, "d", "m16n8k8.row.col.f64.f64.f64.f64", D4, A4, B2);
MMA(F64K16, double, "d", double, "d", "m16n8k16.row.col.f64.f64.f64.f64", D4, A8, B4);

template <class Mma, int CHAINS> __global__ void __launch_bounds__(512) mma_chains() {
  constexpr int TRIPS = 64, UNROLL = 64;
  typename Mma::S sums[CHAINS][4];
  typename Mma::I inputs[12];
  for (int i = 0; i < 12; i++) inputs[i] = ((volatile typename Mma::I*)zeros)[i];
  for (int i = 0; i < CHAINS * 4; i++) sums[i / 4][i % 4] = ((volatile typename Mma::S*)zeros)[i];
  unsigned start = 0;
#pragma unroll 1
  for (int pass = 0; pass < 2; pass++) {
    __syncthreads(), start = now();
#pragma unroll 1
    for (int trip = 0; trip < TRIPS; trip++)
#pragma unroll
      for (int u = 0; u < UNROLL; u++) Mma::issue(sums[u % CHAINS], inputs);
  }
  __syncthreads();
  report(0, float(now() - start) / (TRIPS * UNROLL));
  for (int i = 0; i < CHAINS * 4; i++) ((volatile typename Mma::S*)zeros)[i] = sums[i / 4][i % 4];
}

template <class Mma> void mma(const string& name) {
  launch(mma_chains<Mma, 1>, {}), row("mma " + name + " latency", mean());
  for (int warps : {1, 2, 4}) {
    launch(mma_chains<Mma, 32 / sizeof(typename Mma::S)>, {1, 128 * warps});
    row("mma " + name + " interval with " + str(warps) + " warps a scheduler", mean() / warps);
  }
}

void warp_mma() {
  mma<F16K16>("f16 m16n8k16"), mma<F16K8>("f16 m16n8k8");
  mma<HalfSumK16>("f16 m16n8k16 with f16 sums"), mma<HalfSumK8>("f16 m16n8k8 with f16 sums");
  mma<Bf16K16>("bf16 m16n8k16"), mma<Bf16K8>("bf16 m16n8k8");
  mma<Tf32K8>("tf32 m16n8k8"), mma<Tf32K4>("tf32 m16n8k4"), mma<S8K32>("s8 m16n8k32");
  mma<F64M8>("fp64 m8n8k4"), mma<F64K4>("fp64 m16n8k4");
  mma<F64K8>("fp64 m16n8k8"), mma<F64K16>("fp64 m16n8k16");
}

// SUMSn names the n / 2 PTX registers that a thread holds of a 64 x n tile of sums.
#define SUMS8(p) p "0," p "1," p "2," p "3"
#define SUMS16(p) SUMS8(p "0") "," SUMS8(p "1")
#define SUMS32(p) SUMS16(p "0") "," SUMS16(p "1")
#define SUMS64(p) SUMS32(p "0") "," SUMS32(p "1")
#define SUMS128(p) SUMS64(p "0") "," SUMS64(p "1")
#define SUMS256(p) SUMS128(p "0") "," SUMS128(p "1")

// A wgmma shape. The sums are declared in PTX, which spares each instruction a list of 128 operands.
#define WGMMA(Name, N, first, shape, shared_flags, register_flags)                                     \
  struct Name {                                                                                        \
    static __device__ void declare() { asm volatile(".reg .b32 " SUMS##N("sum") ";"); }                \
    static __device__ void keep() { asm volatile("st.global.b32 [%0], " first ";" ::"l"(&sink)); }     \
    template <bool REGISTERS, int ADD> static __device__ void issue(size_t a, size_t b, int4 r) {      \
      if (REGISTERS)                                                                                   \
        asm volatile("wgmma.mma_async.sync.aligned.m64n" #N shape " {" SUMS##N("sum") "}, "            \
                     "{%0,%1,%2,%3}, %4, %5" register_flags ";"                                        \
                     ::"r"(r.x), "r"(r.y), "r"(r.z), "r"(r.w), "l"(b), "n"(ADD));                      \
      else                                                                                             \
        asm volatile("wgmma.mma_async.sync.aligned.m64n" #N shape " {" SUMS##N("sum") "}, "            \
                     "%0, %1, %2" shared_flags ";" ::"l"(a), "l"(b), "n"(ADD));                        \
    }                                                                                                  \
  }
template <int N> struct Bf16;
#define BF16(N, first) template <> WGMMA(Bf16<N>, N, first, "k16.f32.bf16.bf16", ",1,1,0,0", ",1,1,0")
BF16(8, "sum0");
BF16(16, "sum00");
BF16(32, "sum000");
BF16(64, "sum0000");
BF16(128, "sum00000");
BF16(256, "sum000000");
WGMMA(Tf32, 128, "sum00000", "k8.f32.tf32.tf32", ",1,1", ",1,1");
WGMMA(E4m3, 128, "sum00000", "k32.f32.e4m3.e4m3", ",1,1", ",1,1");
WGMMA(S8, 128, "sum00000", "k32.s32.s8.s8", "", "");

constexpr int A_BYTES = 8 * KB, TILE_BYTES = A_BYTES + 32 * KB;
__device__ void fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
__device__ void commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }
template <int PENDING> __device__ void wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(PENDING) : "memory");
}
__device__ void clear_tiles() {
  for (int i = threadIdx.x; i < TILE_BYTES / 4; i += blockDim.x) ((int*)shared)[i] = 0;
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
  __syncthreads();
}

// Operands as a GEMM has them: K-major tiles, 128 bytes wide and swizzled, taken 32 bytes at a time.
template <class Shape, bool REGISTERS> struct Product {
  size_t a = 1ull << 62 | 64ull << 32 | 1 << 16 | address(shared) % (256 * KB) / 16, b = a + A_BYTES / 16;
  int4 fragment = ((int4*)shared)[threadIdx.x];

  __device__ Product() {
    Shape::declare();
    fence(), Shape::template issue<REGISTERS, 0>(a, b, fragment), commit(), wait<0>();
  }
  __device__ ~Product() { wait<0>(), Shape::keep(); }
  template <int COUNT> __device__ void issue() {
#pragma unroll
    for (int i = 0; i < COUNT; i++)
      Shape::template issue<REGISTERS, 1>(a + i % 4 * 2, b + i % 4 * 2, fragment);
  }
  // Cycles an instruction, with the next group always issued before the last is awaited.
  __device__ float interval() {
    return cycles_a_step<128, 1>([&](int) { fence(), issue<16>(), commit(), wait<1>(); }) / 16;
  }
};

template <class Shape, bool REGISTERS> __global__ void __launch_bounds__(256) back_to_back() {
  constexpr int TRIPS = 128, UNROLL = 16;
  clear_tiles();
  Product<Shape, REGISTERS> product;
  unsigned start = 0;
#pragma unroll 1
  for (int pass = 0; pass < 2; pass++) {
    __syncthreads(), start = now();
#pragma unroll 1
    for (int trip = 0; trip < TRIPS; trip++) fence(), product.template issue<UNROLL>(), commit(), wait<1>();
    wait<0>();
  }
  __syncthreads();
  report(0, float(now() - start) / (TRIPS * UNROLL));
}

template <class Shape, bool REGISTERS, int COUNT> __global__ void __launch_bounds__(128) drained() {
  clear_tiles();
  Product<Shape, REGISTERS> product;
  report(0, cycles_a_step<16, 8>([&](int) {
    fence(), product.template issue<COUNT>(), commit(), wait<0>();
  }));
}

template <class Shape, bool REGISTERS, int COUNT> __global__ void __launch_bounds__(128) burst() {
  clear_tiles();
  Product<Shape, REGISTERS> product;
  unsigned span = 0;
#pragma unroll 1
  for (int pass = 0; pass < 4; pass++) {
    __syncthreads();
    unsigned start = now();
    fence(), product.template issue<COUNT>(), commit();
    span = now() - start;
    wait<0>();
  }
  if (threadIdx.x == 0) report(0, span);
}

string source(bool registers) { return registers ? " with A in registers" : " with A in shared memory"; }

template <class Shape, bool REGISTERS> void wgmma_from(string name) {
  name = "wgmma " + name + source(REGISTERS);
  for (int groups : {1, 2}) {
    launch(back_to_back<Shape, REGISTERS>, {1, 128 * groups, TILE_BYTES});
    row(name + " interval of " + str(groups) + " warpgroups", mean() / groups);
  }
  launch(drained<Shape, REGISTERS, 1>, {1, 128, TILE_BYTES}), row(name + " fence to wait of 1", mean());
  launch(drained<Shape, REGISTERS, 4>, {1, 128, TILE_BYTES}), row(name + " fence to wait of 4", mean());
}
template <class Shape> void wgmma(const string& name) {
  wgmma_from<Shape, false>(name), wgmma_from<Shape, true>(name);
}
template <int... N> void bf16_widths() { (wgmma<Bf16<N>>("bf16 n" + str(N)), ...); }
void other_types() { wgmma<Tf32>("tf32 n128"), wgmma<E4m3>("e4m3 n128"), wgmma<S8>("s8 n128"); }

template <int N, bool REGISTERS, int... COUNT> void bursts() {
  ((launch(burst<Bf16<N>, REGISTERS, COUNT>, {1, 128, TILE_BYTES}),
    row("issue of " + str(COUNT) + " wgmma n" + str(N) + source(REGISTERS), mean())), ...);
}
template <int N, bool REGISTERS> void queue_depth() { bursts<N, REGISTERS, 1, 2, 3, 4, 6, 8, 16, 32>(); }

// FFMA takes 4 cycles, so one chain of them wants a quarter of the issue slots, and two want half.
enum Work { FFMA, LDS, MUFU, ONE_CHAIN, TWO_CHAINS, THREE_CHAINS };
template <Work WORK> __device__ void work(float& x, float k, unsigned lane) {
  if (WORK != LDS && WORK != MUFU) asm volatile("fma.rn.f32 %0, %0, %1, %1;" : "+f"(x) : "f"(k));
  if (WORK == MUFU) asm volatile("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  if (WORK == LDS)
    asm volatile("{ .reg .f32 a, b, c; ld.volatile.shared.v4.f32 {%0,a,b,c}, [%1]; }" : "=f"(x) : "r"(lane));
}

// Warpgroup 0 multiplies, if asked to. Warpgroup 1 does other work until that is over.
template <int N, bool REGISTERS, Work WORK> __global__ void __launch_bounds__(256) beside(bool multiply) {
  constexpr int MOST_TRIPS = 16384, UNROLL = 240, CHAINS = WORK > MUFU ? WORK - MUFU : 8;
  clear_tiles();
  volatile int& over = *(int*)(shared + TILE_BYTES);
  over = 0, __syncthreads();
  if (warp() < 4) {
    if (multiply) report(0, Product<Bf16<N>, REGISTERS>().interval()), over = 1;
    return;
  }
  float values[8], k = zeros[threadIdx.x % 2];
  for (int c = 0; c < 8; c++) values[c] = k * c;
  unsigned start = now(), trips = 0;
#pragma unroll 1
  for (bool last = false; !last && trips < MOST_TRIPS; trips++) {
    last = over;
#pragma unroll
    for (int u = 0; u < UNROLL; u++) work<WORK>(values[u % CHAINS], k, address(shared) + threadIdx.x * 16);
  }
  report(1, float(now() - start) / (trips * UNROLL));
  for (float x : values)
    if (x == 12345) sink = 1;
}

template <int N, bool REGISTERS, Work WORK> void pair_up(const string& other) {
  string name = "wgmma n" + str(N) + source(REGISTERS);
  launch(beside<N, REGISTERS, WORK>, {1, 256, TILE_BYTES + 4}, true);
  row(name + " interval beside " + other, mean(0)), row(other + " interval beside " + name, mean(1));
}
template <Work WORK> void interference() {
  string name = WORK == FFMA ? "FFMA" : WORK == LDS ? "LDS.128" : "MUFU";
  if (WORK > MUFU) name = "FFMA in " + str(WORK - MUFU) + " chains";
  launch(beside<128, false, WORK>, {1, 256, TILE_BYTES + 4}, false), row(name + " interval alone", mean(1));
  pair_up<64, false, WORK>(name), pair_up<128, false, WORK>(name), pair_up<256, false, WORK>(name);
  pair_up<128, true, WORK>(name);
}

int main() {
  return run_all({warp_mma, bf16_widths<8, 16, 32, 64, 128, 256>, other_types, queue_depth<64, false>,
                  queue_depth<256, false>, queue_depth<256, true>, interference<FFMA>, interference<LDS>,
                  interference<MUFU>, interference<ONE_CHAIN>, interference<TWO_CHAINS>,
                  interference<THREE_CHAINS>});
}
