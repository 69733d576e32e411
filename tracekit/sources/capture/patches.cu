// Device callbacks: the Compute Sanitizer calls these before the instructions that it can patch.
#include <sanitizer_patching.h>

#include "arena.h"

namespace {

struct Lanes {
  uint32_t mask, lane, first;
};

struct Addresses {
  uint64_t mine, base;
  int32_t stride;
  bool scattered;

  __device__ __forceinline__ Addresses(Lanes lanes, uint64_t address) : mine(address) {
    uint32_t others = lanes.mask & (lanes.mask - 1);
    int second = others ? __ffs(others) - 1 : lanes.first;
    uint64_t at_first = __shfl_sync(lanes.mask, address, lanes.first);
    int32_t step = __shfl_sync(lanes.mask, uint32_t(address), second) - uint32_t(at_first);
    stride = second == lanes.first + 1 ? step : 0;
    base = at_first - int64_t(stride) * lanes.first;
    scattered = __any_sync(lanes.mask, address != base + int64_t(stride) * lanes.lane);
  }

  __device__ __forceinline__ uint64_t words() const { return RECORD_WORDS + (scattered ? 32 : 0); }
};

__device__ __forceinline__ void write(uint64_t* slot, Lanes lanes, Record record, Addresses addresses) {
  if (addresses.scattered) slot[RECORD_WORDS + lanes.lane] = addresses.mine;
  record.base = addresses.base, record.stride = addresses.stride, record.scattered = addresses.scattered;
  if (lanes.lane == lanes.first) *reinterpret_cast<Record*>(slot) = record;
}

// The time between two events hints at how far a warp went, but only if it had the SM to itself. So warps
// take turns. A turn that lasts too long is taken away, since its holder may be waiting for another warp.
__device__ __forceinline__ void take_turn(unsigned long long* holder, uint32_t lane, uint64_t me) {
  constexpr uint32_t LONGEST_TURN = 40000;
  for (;; __nanosleep(500)) {
    bool taken = false;
    if (lane == 0) {
      uint64_t seen = *static_cast<volatile unsigned long long*>(holder);
      uint32_t now = clock();
      uint32_t age = now - uint32_t(seen);
      bool mine = seen >> 32 == me;
      if (mine && age < LONGEST_TURN / 2)
        taken = true;
      else if (mine)
        atomicCAS(holder, seen, 0);
      else if (!seen || age > LONGEST_TURN)
        taken = atomicCAS(holder, seen, me << 32 | now) == seen;
    }
    if (__any_sync(~0u, taken)) return;
  }
}

template <bool COPY = false>
__device__ __forceinline__ SanitizerPatchResult note(void* data, uint64_t pc, Kind kind, uint64_t address = 0,
                                                     uint64_t target = 0) {
  if (!data) return SANITIZER_PATCH_SUCCESS;  // a launch that was not selected
  uint32_t entered = clock();
  uint32_t thread = threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
  uint32_t block = blockIdx.x + gridDim.x * (blockIdx.y + gridDim.y * blockIdx.z);
  uint32_t warp = block * ((blockDim.x * blockDim.y * blockDim.z + 31) / 32) + thread / 32;
  uint32_t mask = __activemask();
  Lanes lanes{mask, thread % 32, uint32_t(__ffs(mask) - 1)};
  Addresses first(lanes, address), second = COPY ? Addresses(lanes, target) : first;

  Arena* arena = static_cast<Arena*>(data);
  unsigned long long words = first.words() + (COPY ? second.words() : 0), at = 0;
  if (lanes.lane == lanes.first) at = atomicAdd(&arena->fill.used, words);
  at = __shfl_sync(mask, at, lanes.first);

  // Waiting would let a part of a warp overtake the rest, so only whole warps wait.
  uint32_t sm;
  uint64_t grid, me = warp + 1ull;
  asm("mov.u32 %0, %%smid;" : "=r"(sm));
  asm("mov.u64 %0, %%gridid;" : "=l"(grid));
  unsigned long long* holder = &arena->turns[sm % MAX_SMS].holder;
  if (kind == BARRIER || kind == EXIT) {
    if (lanes.lane == lanes.first && *static_cast<volatile unsigned long long*>(holder) >> 32 == me)
      atomicExch(holder, 0);
  } else if (mask == ~0u && at < arena->fill.capacity) {
    take_turn(holder, lanes.lane, me);
  }

  if (at + words <= arena->fill.capacity) {
    uint64_t* slot = reinterpret_cast<uint64_t*>(arena + 1) + at;
    Record record{pc, 0, 0, mask, warp, entered, uint32_t(clock()), uint16_t(grid), kind, false};
    write(slot, lanes, record, first);
    record.kind = COPY_TARGET;
    if (COPY) write(slot + first.words(), lanes, record, second);
  }
  __syncwarp(mask);  // the program must get its lanes back together
  return SANITIZER_PATCH_SUCCESS;
}

}  // namespace

#define PATCH extern "C" __device__ __noinline__ SanitizerPatchResult

// Host callbacks are not told a launch's dynamic shared memory, so it travels in place of an address.
PATCH on_enter(void* data, uint64_t pc) {
  uint32_t bytes;
  asm("mov.u32 %0, %%dynamic_smem_size;" : "=r"(bytes));
  return note(data, pc, ENTER, bytes);
}
PATCH on_pass(void* data, uint64_t pc) { return note(data, pc, PASS); }
PATCH on_barrier(void* data, uint64_t pc, uint32_t, uint32_t, uint32_t) { return note(data, pc, BARRIER); }
PATCH on_leave(void* data, uint64_t pc) { return note(data, pc, EXIT); }
PATCH on_call(void* data, uint64_t pc, uint64_t target, uint32_t) { return note(data, pc, CALL, target); }

PATCH on_global(void* data, uint64_t pc, void* address, uint32_t, uint32_t, const void*) {
  return note(data, pc, GLOBAL, uint64_t(address));
}
PATCH on_shared(void* data, uint64_t pc, void* address, uint32_t, uint32_t, const void*) {
  return note(data, pc, SHARED, uint64_t(address));
}
PATCH on_local(void* data, uint64_t pc, void* address, uint32_t, uint32_t, const void*) {
  return note(data, pc, LOCAL, uint64_t(address));
}
PATCH on_matrix(void* data, uint64_t pc, uint32_t address, uint32_t, uint32_t, uint32_t, const void*) {
  return note(data, pc, SHARED, address);
}
PATCH on_copy(void* data, uint64_t pc, void* source, uint32_t target, uint32_t) {
  return note<true>(data, pc, GLOBAL, uint64_t(source), target);
}
