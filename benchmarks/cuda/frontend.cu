// Micro-benchmarks of an H100 SM's front end: register banks, instruction and constant caches, fences and
// sleeps. Prints `name,value,unit` rows.
//
//   nvcc -O3 -std=c++17 -gencode=arch=compute_90a,code=sm_90a frontend.cu -o frontend && ./frontend
#include "micro.cuh"

__device__ __align__(128) unsigned words[64 * KB];

// 16-byte loads and stores pin each value to an even or an odd register, and so to a bank. The sums and A
// are all even. B is even or odd. SHARE of the two factors are the same throughout, which earns them .reuse.
// A trip updates each sum only once: given more, the compiler moves the sums to the other bank in between.
template <bool HALF, bool B_ODD, int SHARE> __global__ void __launch_bounds__(256) banks(uint4* data) {
  constexpr int VECTORS = 16;
  uint4 sums[VECTORS], a[VECTORS], b[VECTORS];
  data += threadIdx.x % 2;
  for (int i = 0; i < VECTORS; i++) sums[i] = data[i], a[i] = data[16 + i], b[i] = data[32 + i];
  auto fma = [](unsigned& sum, unsigned x, unsigned y) {
    if (HALF) asm volatile("fma.rn.f16x2 %0, %1, %2, %0;" : "+r"(sum) : "r"(x), "r"(y));
    else asm volatile("fma.rn.f32 %0, %1, %2, %0;" : "+r"(sum) : "r"(x), "r"(y));
  };
  float cycles = cycles_a_step<1024, 1>([&](int) {
#pragma unroll
    for (int i = 0; i < VECTORS; i++) {
      unsigned b0 = B_ODD ? b[0].y : b[0].x;
      fma(sums[i].x, SHARE > 0 ? a[0].x : a[i].x, SHARE > 1 ? b0 : B_ODD ? b[i].y : b[i].x);
      fma(sums[i].z, SHARE > 0 ? a[0].x : a[i].z, SHARE > 1 ? b0 : B_ODD ? b[i].w : b[i].z);
    }
  });
  report(0, cycles);
  for (int i = 0; i < VECTORS; i++) data[i] = sums[i], data[64 + i] = a[i], data[80 + i] = b[i];
}

template <bool HALF, bool B_ODD, int SHARE> void bank_case() {
  uint4* data;
  CHECK(cudaGetSymbolAddress((void**)&data, words));
  launch(banks<HALF, B_ODD, SHARE>, {}, data);
  row(string("trip of 32 ") + (HALF ? "HFMA2" : "FFMA") + " with " + (B_ODD ? "2" : "3") +
      " sources in a bank and " + str(SHARE) + " reused", mean());
}
template <bool HALF> void register_banks() {
  bank_case<HALF, true, 0>(), bank_case<HALF, true, 1>();
  bank_case<HALF, false, 0>(), bank_case<HALF, false, 1>(), bank_case<HALF, false, 2>();
}

// COUNT instructions of 16 bytes, in 8 independent chains.
template <int COUNT> __device__ void filler(float* x, float k) {
#pragma unroll
  for (int i = 0; i < COUNT; i++) asm volatile("fma.rn.f32 %0, %0, %1, %1;" : "+f"(x[i % 8]) : "f"(k));
}
// Reports the cycles of the first pass through `body`, and the mean of the third and later ones.
template <class Body> __device__ void passes(int count, Body body) {
  __shared__ unsigned stamps[16];
  float x[8], k = threadIdx.x;
  for (int c = 0; c < 8; c++) x[c] = k + c;
  __syncthreads();
  unsigned start = now();
#pragma unroll 1
  for (int pass = 0; pass < count; pass++) {
    body(x, k);
    if (unsigned end = now(); threadIdx.x == 0) stamps[pass] = end;
  }
  if (threadIdx.x == 0)
    report(0, stamps[0] - start), report(1, (stamps[count - 1] - stamps[1]) / (count - 2.f));
  for (float value : x)
    if (value == 12345) sink = 1;
}
template <int KIB> __global__ void long_loop(int count) {
  passes(count, [](float* x, float k) { filler<KIB * 64>(x, k); });
}
constexpr int JUMPS = 32, PASSES = 10;
// With no bit of `entered` set, each branch skips its stretch of BYTES. The first stretch is longer by LEAD
// KiB, because a kernel's first 64 KiB are never cold.
template <int BYTES, int LEAD> __global__ void jumps(int count, unsigned entered) {
  passes(count, [=](float* x, float k) {
    if (__builtin_expect(entered & 1, 1)) filler<LEAD * 64 + BYTES / 16 - 2>(x, k);
#pragma unroll
    for (int i = 1; i < JUMPS; i++)
      if (__builtin_expect(entered >> i & 1, 1)) filler<BYTES / 16 - 2>(x, k);
  });
}

void evict_code() { launch(long_loop<320>, {sms, 128}, 3); }

template <class Run>
void cold_and_warm(const string& name, int blocks, int steps, const char* unit, Run run) {
  run(), evict_code(), overwrite_l2(), run();
  row(name + " first pass after flushing L2", mean(0, blocks) / steps, unit);
  evict_code(), run();
  row(name + " first pass", mean(0, blocks) / steps, unit);
  row(name + " later passes", mean(1, blocks) / steps, unit);
}
template <int KIB> void loop_of() {
  for (int blocks : {1, sms})
    for (int warps : {1, 4})
      cold_and_warm(str(KIB) + " KiB loop of " + str(warps) + " warps on " + str(blocks) + " SMs", blocks,
                    KIB * 64, "cycles an instruction",
                    [=] { launch(long_loop<KIB>, {blocks, 32 * warps, 120 * KB}, PASSES); });
}
template <int... KIB> void instruction_cache() { (loop_of<KIB>(), ...); }
template <int BYTES, int LEAD> void jumps_of() {
  string name = "jumps of " + str(BYTES) + " bytes from " + str(LEAD) + " KiB";
  for (int blocks : {1, sms})
    cold_and_warm(name + " on " + str(blocks) + " SMs", blocks, JUMPS, "cycles a jump",
                  [=] { launch(jumps<BYTES, LEAD>, {blocks, 32, 120 * KB}, PASSES, 0u); });
}

struct Block { unsigned words[512]; };
__constant__ Block table;

// Times a read of each piece. The first trip reads piece 0 once more, to warm the code.
template <bool PARAMETER>
__global__ void constant_reads(int stride, int pieces, int rounds, const __grid_constant__ Block block) {
  __shared__ volatile unsigned landed, spans[SLOTS];
  const Block& source = PARAMETER ? block : table;
#pragma unroll 1
  for (int round = 0; round < rounds; round++)
#pragma unroll 1
    for (int trip = 0, piece = 0; trip <= pieces; piece = trip++) {
      unsigned start = now();
      landed = source.words[piece * stride];
      spans[piece] = now() - start;
    }
  if (threadIdx.x < pieces) report(threadIdx.x, spans[threadIdx.x]);
}

template <bool PARAMETER> void constants() {
  string name = PARAMETER ? "parameter LDC" : "constant LDC";
  auto kernel = constant_reads<PARAMETER>;
  launch(kernel, {}, 16, 32, 2, Block{}), row(name + " again", mean(16));
  for (int bytes : {64, 256}) {
    overwrite_l2(), launch(kernel, {}, bytes / 4, 2 * KB / bytes, 1, Block{});
    for (int piece = 1; piece < 2 * KB / bytes; piece++)
      row(name + " of " + str(bytes) + "-byte piece " + str(piece), mean(piece));
  }
}

// A chain of FFMA whose operands are parameters at fixed offsets, BYTES apart.
template <int COUNT, int BYTES> __global__ void operand_reads(const __grid_constant__ Block block) {
  __shared__ volatile float landed;
  unsigned start = now();
  float x = __uint_as_float(start);
#pragma unroll
  for (int i = 1; i <= COUNT; i++) x = fmaf(x, __uint_as_float(block.words[i * BYTES / 4]), x);
  landed = x;
  report(0, now() - start);
}
template <int COUNT, int... BYTES> void operands() {
  auto measure = [](auto kernel, int bytes) {
    double total = 0;
    launch(kernel, {}, Block{});
    for (int run = 0; run < 16; run++) launch(kernel, {}, Block{}), total += mean();
    row("chain of " + str(COUNT) + " parameter operands " + str(bytes) + " bytes apart", total / 16);
  };
  (measure(operand_reads<COUNT, BYTES>, BYTES), ...);
}

enum Fence { BLOCK, DEVICE, RELEASE_DEVICE, RELEASE_CLUSTER, SYSTEM };
template <Fence FENCE, bool STORE> __global__ void fences() {
  report(0, cycles_a_step<128, 1>([](int i) {
    if (STORE) __stcg(words + i % 128 * 288 + threadIdx.x, i);
    if (FENCE == BLOCK) __threadfence_block();
    if (FENCE == DEVICE) __threadfence();
    if (FENCE == RELEASE_DEVICE) asm volatile("fence.acq_rel.gpu;" ::: "memory");
    if (FENCE == RELEASE_CLUSTER) asm volatile("fence.acq_rel.cluster;" ::: "memory");
    if (FENCE == SYSTEM) __threadfence_system();
  }));
}
template <Fence FENCE> void fence(const string& name) {
  launch(fences<FENCE, false>, {}), row("trip with " + name, mean());
  launch(fences<FENCE, true>, {}), row("trip with a store and " + name, mean());
}
void all_fences() {
  fence<BLOCK>("fence.sc.cta"), fence<DEVICE>("fence.sc.gpu");
  fence<RELEASE_DEVICE>("fence.acq_rel.gpu"), fence<RELEASE_CLUSTER>("fence.acq_rel.cluster");
  fence<SYSTEM>("fence.sc.sys");
}

// One thread visits 128 lines, each access waiting for the last.
template <bool ATOMIC> __global__ void round_trips(unsigned* data) {
  unsigned x = threadIdx.x;
  report(0, cycles_a_step<16, 8>([&](int i) {
    unsigned* word = data + i % 128 * 288 + x;
    x = ATOMIC ? atomicAdd(word, x) : __ldcg(word);
  }));
  sink = x;
}
void atomics() {
  unsigned* data;
  CHECK(cudaGetSymbolAddress((void**)&data, words));
  CHECK(cudaMemset(data, 0, sizeof words));
  launch(round_trips<true>, {1, 1}, data), row("atomicAdd round trip", mean());
  launch(round_trips<false>, {1, 1}, data), row("L2 load round trip", mean());
}

// Each sleep starts after a pause of a different length, so that none keeps step with the timer.
__global__ void sleeps(unsigned nanoseconds) {
  unsigned total = 0, least = ~0u, most = 0;
#pragma unroll 1
  for (int i = -1; i < 256; i++) {
    idle((i + 1) * 997 % 4096);
    unsigned start = now();
    __nanosleep(nanoseconds);
    unsigned span = now() - start;
    if (i >= 0) total += span, least = min(least, span), most = max(most, span);
  }
  report(0, total / 256.f), report(1, least), report(2, most);
  report(3, cycles_a_step<64, 1>([=](int) { __nanosleep(nanoseconds); }));
}
__global__ void clock_rate() {
  size_t start, end;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
  idle(20'000'000);
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(end));
  report(0, 2e10f / (end - start));
  unsigned first = now();
  report(1, now() - first);
}
void sleeping() {
  launch(clock_rate, {}), row("SM clock", mean(), "MHz"), row("two reads of the clock", mean(1));
  for (unsigned nanoseconds : {0, 20, 100, 500, 1000}) {
    string name = "nanosleep of " + str(nanoseconds);
    launch(sleeps, {}, nanoseconds);
    row(name + " mean", mean(0)), row(name + " least", mean(1)), row(name + " most", mean(2));
    row(name + " back to back", mean(3));
  }
}

int main() {
  return run_all({register_banks<false>, register_banks<true>,
                  instruction_cache<8, 16, 32, 64, 96, 128, 192, 256, 512>, jumps_of<1024, 0>,
                  jumps_of<256, 80>, jumps_of<1024, 80>, jumps_of<4096, 80>,
                  constants<true>, constants<false>, operands<7, 4, 64, 256>, operands<31, 4, 64>, all_fences,
                  atomics, sleeping});
}
