// PTX for Hopper's transaction barriers, clusters and bulk copies. Shared addresses are 32-bit.
#pragma once
#include <cuda.h>
#include "micro.cuh"

#define PTX(text, ...) asm volatile(text ::__VA_ARGS__ : "memory")

// True in one lane. Unlike a test of threadIdx, it lets the compiler use uniform registers without a loop.
__device__ inline bool elected() {
  int chosen;
  asm volatile("{ .reg .pred p; elect.sync _|p, ~0; selp.b32 %0, 1, 0, p; }" : "=r"(chosen));
  return chosen;
}
__device__ inline unsigned in_block(unsigned local, unsigned rank) {
  asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(local) : "r"(rank));
  return local;
}
__device__ inline void cluster_sync() { PTX("barrier.cluster.arrive; barrier.cluster.wait;"); }

__device__ inline void init(unsigned barrier, int arrivals) {
  PTX("mbarrier.init.shared.b64 [%0], %1; fence.proxy.async.shared::cta;", "r"(barrier), "r"(arrivals));
}
__device__ inline void arrive(unsigned barrier) { PTX("mbarrier.arrive.shared.b64 _, [%0];", "r"(barrier)); }
__device__ inline void arrive_remotely(unsigned barrier) {
  PTX("mbarrier.arrive.shared::cluster.b64 _, [%0];", "r"(barrier));
}
__device__ inline void expect(unsigned barrier, int bytes) {
  PTX("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;", "r"(barrier), "r"(bytes));
}
__device__ inline int try_wait(unsigned barrier, int parity) {
  int done;
  asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], %2; selp.b32 %0, 1, 0, p; }"
               : "=r"(done) : "r"(barrier), "r"(parity) : "memory");
  return done;
}
// Fails the kernel if the phase has not ended in about a tenth of a second.
__device__ inline void await(unsigned barrier, int parity) {
  if (__builtin_expect(try_wait(barrier, parity), 1)) return;
  for (unsigned start = now(); !try_wait(barrier, parity);)
    if (now() - start > 200'000'000) __trap();
}

__device__ inline void load_box(unsigned target, const CUtensorMap* map, int2 at, unsigned barrier) {
  PTX("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
      " [%0], [%1, {%2,%3}], [%4];", "r"(target), "l"(map), "r"(at.x), "r"(at.y), "r"(barrier));
}
__device__ inline void multicast_box(unsigned target, const CUtensorMap* map, int2 at, unsigned barrier,
                                     unsigned short blocks) {
  PTX("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster"
      " [%0], [%1, {%2,%3}], [%4], %5;",
      "r"(target), "l"(map), "r"(at.x), "r"(at.y), "r"(barrier), "h"(blocks));
}
__device__ inline void store_box(unsigned source, const CUtensorMap* map, int2 at) {
  PTX("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%1, {%2,%3}], [%0];", "r"(source), "l"(map),
      "r"(at.x), "r"(at.y));
}
__device__ inline void load_bytes(unsigned target, const char* source, int bytes, unsigned barrier) {
  PTX("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];", "r"(target),
      "l"(source), "r"(bytes), "r"(barrier));
}
