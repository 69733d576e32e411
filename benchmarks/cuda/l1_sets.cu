// Finds which addresses share a set of L1, by what evicts what. Prints the ways, and the set index as `l1.index_xor_masks`.
//
//   nvcc -O3 -std=c++17 -arch=sm_90 l1_sets.cu -o l1_sets && ./l1_sets
#include <cstdio>
#include <cstdlib>
#include <random>
#include <vector>

using Offsets = std::vector<size_t>;
constexpr int ADDRESS_BITS = 34, LINE_BITS = 7, INDEX_BITS = 9, POOL = 1400, MISS_CYCLES = 150, TRIES = 3;

// Whether `lines[0]` is evicted by the others. Their addresses wait in shared memory, which leaves L1 alone.
__global__ void probe(const char* base, const size_t* lines, int count, int* evictions) {
  __shared__ size_t at[POOL + 1];
  __shared__ volatile unsigned sink;
  for (int i = 0; i < count; i++) at[i] = __ldcg(lines + i);
  int slow = 0;
  unsigned zero = 0;
#pragma unroll 1
  for (int round = 0; round <= TRIES; round++)
#pragma unroll 1
    for (int i = 0; i < count; i++) {
      const char* address = base + at[i] + zero;
      unsigned start = clock();
      asm volatile("ld.global.ca.u32 %0, [%1];" : "=r"(zero) : "l"(address) : "memory");
      sink = zero;
      slow += unsigned(clock()) - start > MISS_CYCLES && round && !i;
    }
  *evictions = slow;
}

char* base;
size_t* lines;
int* evictions;

bool evicts(size_t target, Offsets others) {
  others.insert(others.begin(), target);
  int count = 0;
  cudaMemcpy(lines, others.data(), others.size() * sizeof(size_t), cudaMemcpyHostToDevice);
  probe<<<1, 1>>>(base, lines, others.size(), evictions);
  if (cudaError_t error = cudaMemcpy(&count, evictions, sizeof count, cudaMemcpyDeviceToHost))
    fprintf(stderr, "%s\n", cudaGetErrorString(error)), exit(1);
  return count == TRIES;
}

int main() {
  size_t span = size_t(1) << ADDRESS_BITS;
  cudaMalloc(&base, 2 * span), cudaMalloc(&lines, (POOL + 1) * sizeof(size_t)), cudaMalloc(&evictions, sizeof(int));
  base += -size_t(base) & span - 1;
  cudaMemset(base, 0, span);
  cudaFuncSetAttribute(probe, cudaFuncAttributePreferredSharedMemoryCarveout, 0);
  std::mt19937_64 draw(1);
  auto any_line = [&](size_t within) { return draw() % within >> LINE_BITS << LINE_BITS; };

  Offsets rivals(POOL);
  for (int attempt = 0; !attempt || !evicts(0, rivals); attempt++) {
    if (attempt == 100) return puts("no set of lines evicts the first"), 1;
    for (auto& line : rivals) line = any_line(1 << 28);
  }
  for (size_t step : {64, 8, 1})
    for (size_t i = 0; i + step <= rivals.size();) {
      Offsets fewer = rivals;
      fewer.erase(fewer.begin() + i, fewer.begin() + i + step);
      if (evicts(0, fewer)) rivals = fewer; else i += step;
    }
  printf("ways = %zu\n", rivals.size());
  auto shares_set = [&](size_t line) { return rivals.back() = line, evicts(0, rivals); };

  // If the index is a XOR of address bits, each high bit is undone by one pattern of the low ones.
  size_t masks[INDEX_BITS] = {};
  for (int bit = LINE_BITS + INDEX_BITS; bit < ADDRESS_BITS; bit++) {
    printf("bit %d is undone by", bit);
    for (size_t low = 0; low < 1 << INDEX_BITS; low++)
      if (shares_set(size_t(1) << bit | low << LINE_BITS)) {
        printf(" %#zx", low);
        for (int i = 0; i < INDEX_BITS; i++) masks[i] |= (low >> i & 1) << bit;
      }
    puts("");
  }
  printf("index_xor_masks = [");
  for (int i = 0; i < INDEX_BITS; i++) printf("%#zx%s", masks[i], i + 1 < INDEX_BITS ? ", " : "]\n");

  int right = 0, trials = 200;
  for (int trial = 0; trial < trials; trial++) {
    size_t line = any_line(span) >> LINE_BITS + INDEX_BITS << LINE_BITS + INDEX_BITS, low = 0;
    for (int i = 0; i < INDEX_BITS; i++) low |= size_t(__builtin_parityl(line & masks[i])) << i;
    right += shares_set(line | low << LINE_BITS) && !shares_set(line | (low ^ 1 + draw() % 511) << LINE_BITS);
  }
  printf("the masks predict %d of %d random lines\n", right, trials);
  if (right < trials) {
    printf("lines of the first 4 MiB in the set:");
    for (size_t line = 1; line < 1 << 15; line++) if (shares_set(line << LINE_BITS)) printf(" %#zx", line);
    puts("");
  }
}
