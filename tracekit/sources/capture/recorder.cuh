// How a callback on the device writes a warp's event into the ring.
#pragma once
#include <sanitizer_patching.h>

#include "arena.h"

#define INLINE __device__ __forceinline__

struct Lanes {
  uint32_t mask, lane, first;
};

// One number for each lane, such as its address.
struct Operand {
  uint64_t mine, base;
  int32_t stride;
  bool scattered;

  INLINE Operand(Lanes lanes, uint64_t address) : mine(address) {
    uint32_t others = lanes.mask & (lanes.mask - 1);
    int second = others ? __ffs(others) - 1 : lanes.first;
    uint64_t at_first = __shfl_sync(lanes.mask, address, lanes.first);
    int32_t step = __shfl_sync(lanes.mask, uint32_t(address), second) - uint32_t(at_first);
    stride = second == lanes.first + 1 ? step : 0;
    base = at_first - int64_t(stride) * lanes.first;
    scattered = __any_sync(lanes.mask, address != base + int64_t(stride) * lanes.lane);
  }

  INLINE uint64_t words() const { return RECORD_WORDS + (scattered ? 32 : 0); }
};

template <class T>
INLINE T fresh(const T& value) {
  return *static_cast<const volatile T*>(&value);
}

class Recorder {
 public:
  Lanes lanes;

  INLINE Recorder(void* data, uint64_t pc) : pc(pc), entered(clock()) {
    uint32_t thread = threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
    uint32_t block = blockIdx.x + gridDim.x * (blockIdx.y + gridDim.y * blockIdx.z);
    warp = block * ((blockDim.x * blockDim.y * blockDim.z + 31) / 32) + thread / 32;
    uint32_t mask = __activemask(), index;
    lanes = {mask, thread % 32, uint32_t(__ffs(mask) - 1)};
    tag = uint64_t(data) % TAGS;
    arena = reinterpret_cast<Arena*>(uint64_t(data) - tag);
    asm volatile("mov.u32 %0, %%smid;" : "=r"(index));
    sm = &arena->sms[index % MAX_SMS];
    if (tag == GRAPH_TAG) {
      uint64_t grid;
      asm("mov.u64 %0, %%gridid;" : "=l"(grid));
      tag = grid % TAGS, flags |= IN_GRAPH;
    }
  }

  // The time between two events hints at how far a warp went, but only if it had the SM to itself. So warps
  // take turns. A turn that lasts too long is taken away, since its holder may be waiting for another warp.
  INLINE void take_turn() {
    constexpr uint32_t LONGEST_TURN = 40000;
    if (lanes.mask != ~0u) return;  // waiting would let a part of the warp overtake the rest
    for (;; __nanosleep(500)) {
      bool taken = false;
      if (lanes.lane == 0) {
        uint64_t seen = fresh(sm->holder), me = warp + 1ull;
        bool is_spinning = fresh(sm->spinning) == tag + 1;
        uint32_t now = clock(), age = now - uint32_t(seen);
        bool mine = seen >> 32 == me;
        if (is_spinning || (mine && age < LONGEST_TURN / 2))
          taken = true;
        else if (mine)
          atomicCAS(&sm->holder, seen, 0);
        else if (!seen || age > LONGEST_TURN)
          taken = atomicCAS(&sm->holder, seen, me << 32 | now) == seen;
      }
      if (__any_sync(~0u, taken)) return;
    }
  }

  INLINE void end_turn() {
    if (is_first() && fresh(sm->holder) >> 32 == warp + 1ull) atomicExch(&sm->holder, 0);
  }

  // Turns would only prolong the waits of warps that wait for one another.
  INLINE void stop_turns() {
    if (is_first()) *static_cast<volatile uint32_t*>(&sm->spinning) = tag + 1;
  }

  // A warp that reads one address over and over sleeps ever longer, so that a wait leaves few records.
  // Address 0 ends the series. Returns whether it is a repeat.
  INLINE bool back_off(uint64_t address, uint32_t longest_ns) {
    uint32_t slot, repeats = 0;
    asm volatile("mov.u32 %0, %%warpid;" : "=r"(slot));
    if (is_first()) {
      volatile uint64_t* last = &sm->polls[slot % MAX_WARPS];
      uint64_t before = *last, key = (address ^ uint64_t(warp) << 36) << 4;
      repeats = address && (before & ~15ull) == key ? min(uint32_t(before & 15) + 1, 15u) : 0;
      *last = key | repeats;
    }
    repeats = __shfl_sync(lanes.mask, repeats, lanes.first);
    if (repeats) __nanosleep(min(256u << repeats, longest_ns));
    if (address) flags |= MAY_POLL;
    return repeats;
  }

  INLINE SanitizerPatchResult write(Kind kind, uint64_t address = 0) { return write_one(kind, address, 0); }

  INLINE SanitizerPatchResult write(Kind kind, uint64_t address, uint64_t detail) {
    flags |= HAS_DETAIL;
    return write_one(kind, address, detail);
  }

  INLINE SanitizerPatchResult write_pair(Kind kind, uint64_t address, uint64_t other) {
    Operand first(lanes, address), second(lanes, other);
    uint64_t at = reserve(first.words() + second.words());
    fill(at, first, 0);
    fill(at + first.words(), second, 0);
    publish();
    seal(at + first.words(), OPERAND, second.scattered);
    seal(at, kind, first.scattered);
    return done();
  }

  // The arguments of an instruction that acts once for the warp, in place of the lanes' addresses.
  template <int COUNT>
  INLINE SanitizerPatchResult write_list(Kind kind, const uint64_t (&list)[COUNT]) {
    uint64_t at = reserve(RECORD_WORDS + 32);
    if (is_first()) {
      for (int index = 0; index < COUNT; index++) *word(at + RECORD_WORDS + index) = list[index];
      store(at, pc, 0);
      store(at + 2, uint64_t(lanes.mask) << 32, 0);
    }
    publish();
    seal(at, kind, true);
    return done();
  }

 private:
  Arena* arena;
  SmState* sm;
  uint64_t pc;
  uint32_t entered, warp, tag, flags = WRITTEN;

  INLINE bool is_first() const { return lanes.lane == lanes.first; }
  INLINE uint64_t* word(uint64_t at) const { return arena->ring.words + (at & arena->ring.capacity - 1); }

  INLINE void store(uint64_t at, uint64_t low, uint64_t high) {
    asm volatile("st.volatile.v2.u64 [%0], {%1, %2};" ::"l"(word(at)), "l"(low), "l"(high) : "memory");
  }

  // Takes the next words of the ring, and waits until the library has emptied them.
  INLINE uint64_t reserve(uint64_t words) {
    unsigned long long at = 0;
    if (is_first()) at = atomicAdd(&arena->used, words);
    at = __shfl_sync(lanes.mask, at, lanes.first);
    while (__any_sync(lanes.mask, at + words > fresh(arena->emptied) + arena->ring.capacity)) {
      __nanosleep(20000);
      if (is_first()) atomicMax(&arena->emptied, *arena->ring.emptied);
    }
    return at;
  }

  INLINE void fill(uint64_t at, Operand operand, uint64_t detail) {
    if (operand.scattered) *word(at + RECORD_WORDS + lanes.lane) = operand.mine;
    if (is_first()) {
      store(at, pc, operand.base);
      store(at + 2, uint64_t(lanes.mask) << 32 | uint32_t(operand.stride), detail);
    }
  }

  INLINE void publish() {
    __threadfence_system();
    __syncwarp(lanes.mask);
  }

  INLINE void seal(uint64_t at, Kind kind, bool scattered) {
    uint64_t last = tag | kind << 16 | (flags | scattered * SCATTERED) << 24;
    if (is_first()) store(at + 4, uint64_t(entered) << 32 | warp, last << 32 | uint32_t(clock()));
  }

  INLINE SanitizerPatchResult write_one(Kind kind, uint64_t address, uint64_t detail) {
    Operand operand(lanes, address);
    uint64_t at = reserve(operand.words());
    fill(at, operand, detail);
    publish();
    seal(at, kind, operand.scattered);
    return done();
  }

  INLINE SanitizerPatchResult done() {
    __syncwarp(lanes.mask);  // the program must get its lanes back together
    return SANITIZER_PATCH_SUCCESS;
  }
};
