// Device callbacks: the Compute Sanitizer calls these at the instructions that it can patch.
#include "recorder.cuh"

#define PATCH extern "C" __device__ __noinline__ SanitizerPatchResult
// A launch that was not selected has no data.
#define BEGIN                                \
  if (!data) return SANITIZER_PATCH_SUCCESS; \
  Recorder recorder(data, pc)

// Sanitizer_DeviceMemoryFlags, not all of which older headers name.
constexpr uint32_t READS = 1, WRITES = 2, COHERENT = 0xf0, NO_RESULT = 0x100;
constexpr uint32_t WAITS = 6;  // a Sanitizer_CudaBarrierInstructionKind
constexpr uint32_t LONG_SLEEP_NS = 100000, SHORT_SLEEP_NS = 8000;

// Host callbacks are not told a launch's dynamic shared memory, so it travels in place of an address.
PATCH on_enter(void* data, uint64_t pc) {
  BEGIN;
  uint32_t bytes, x = 1, y = 1, z = 1;
  asm("mov.u32 %0, %%dynamic_smem_size;" : "=r"(bytes));
#if __CUDA_ARCH__ >= 900
  asm("mov.u32 %0, %%cluster_nctaid.x;" : "=r"(x));
  asm("mov.u32 %0, %%cluster_nctaid.y;" : "=r"(y));
  asm("mov.u32 %0, %%cluster_nctaid.z;" : "=r"(z));
#endif
  recorder.take_turn();
  return recorder.write(ENTER, bytes | uint64_t(x | y << 8 | z << 16) << 32);
}

PATCH on_leave(void* data, uint64_t pc) {
  BEGIN;
  recorder.end_turn();
  return recorder.write(EXIT);
}

PATCH on_pass(void* data, uint64_t pc) {
  BEGIN;
  recorder.take_turn();
  return recorder.write(PASS);
}

// An instruction of a kernel whose warps wait for one another in other ways than at BAR.
PATCH on_sync(void* data, uint64_t pc) {
  BEGIN;
  recorder.stop_turns();
  return recorder.write(PASS);
}

PATCH on_call(void* data, uint64_t pc, uint64_t target, uint32_t) {
  BEGIN;
  recorder.take_turn();
  return recorder.write(CALL, target);
}

PATCH on_barrier(void* data, uint64_t pc, uint32_t index, uint32_t threads, uint32_t) {
  BEGIN;
  recorder.end_turn();
  return recorder.write(BARRIER, uint64_t(threads) << 32 | index);
}

PATCH on_global(void* data, uint64_t pc, void* address, uint32_t, uint32_t flags, const void*) {
  BEGIN;
  bool is_atomic = flags & READS && flags & WRITES;
  if (is_atomic && !(flags & NO_RESULT))
    recorder.back_off(uint64_t(address), SHORT_SLEEP_NS);
  else if (flags & COHERENT && !(flags & WRITES) && recorder.back_off(uint64_t(address), LONG_SLEEP_NS))
    recorder.stop_turns();
  recorder.take_turn();
  return recorder.write(GLOBAL, uint64_t(address));
}

template <Kind KIND>
INLINE SanitizerPatchResult plain_access(void* data, uint64_t pc, uint64_t address) {
  BEGIN;
  recorder.take_turn();
  return recorder.write(KIND, address);
}

PATCH on_shared(void* data, uint64_t pc, void* address, uint32_t, uint32_t, const void*) {
  return plain_access<SHARED>(data, pc, uint64_t(address));
}
PATCH on_remote(void* data, uint64_t pc, void* address, uint32_t, uint32_t, const void*) {
  return plain_access<REMOTE>(data, pc, uint64_t(address));
}
PATCH on_local(void* data, uint64_t pc, void* address, uint32_t, uint32_t, const void*) {
  return plain_access<LOCAL>(data, pc, uint64_t(address));
}
PATCH on_matrix(void* data, uint64_t pc, uint32_t address, uint32_t, uint32_t, uint32_t, const void*) {
  return plain_access<SHARED>(data, pc, address);
}

PATCH on_copy(void* data, uint64_t pc, void* source, uint32_t target, uint32_t) {
  BEGIN;
  recorder.take_turn();
  return recorder.write_pair(GLOBAL, uint64_t(source), target);
}

// The detail is the instruction's count or parity, its kind and its flags.
PATCH on_mbarrier(void* data, uint64_t pc, void* barrier, uint32_t kind, uint32_t count, uint32_t,
                  uint32_t flags) {
  if (kind == WAITS) return SANITIZER_PATCH_SUCCESS;
  BEGIN;
  recorder.stop_turns();
  return recorder.write(MBARRIER, uint64_t(barrier), uint64_t(flags << 8 | kind) << 32 | count);
}

// Called after the test. The detail is its parity, and the lanes for which it succeeded.
PATCH on_attempt(void* data, uint64_t pc, void* barrier, uint32_t kind, uint32_t parity, uint32_t succeeded) {
  if (kind != WAITS) return SANITIZER_PATCH_SUCCESS;
  BEGIN;
  uint32_t passed = __ballot_sync(recorder.lanes.mask, succeeded);
  recorder.back_off(passed ? 0 : uint64_t(barrier) | 1, LONG_SLEEP_NS / 4);
  return recorder.write(MBARRIER_WAIT, uint64_t(barrier), uint64_t(passed) << 32 | parity);
}

PATCH on_copy_arrive(void* data, uint64_t pc, uint32_t barrier) {
  BEGIN;
  return recorder.write(COPY_ARRIVE, barrier);
}

PATCH on_remote_store(void* data, uint64_t pc, uint32_t address, uint32_t barrier) {
  BEGIN;
  return recorder.write_pair(REMOTE_STORE, address, barrier);
}

PATCH on_tensor_load(void* data, uint64_t pc, uint64_t map, uint32_t target, uint32_t barrier, int32_t c0,
                     int32_t c1, int32_t c2, int32_t c3, int32_t c4, uint32_t dimensions, uint32_t multicast,
                     uint32_t mask_and_offsets, uint32_t mode) {
  BEGIN;
  uint64_t list[27] = {target,     barrier,   uint64_t(c0),     uint64_t(c1), uint64_t(c2), uint64_t(c3),
                       uint64_t(c4), dimensions, multicast, mask_and_offsets, mode};
  for (int index = 0; index < 16; index++) list[11 + index] = fresh(reinterpret_cast<uint64_t*>(map)[index]);
  return recorder.write_list(TENSOR_LOAD, list);
}

PATCH on_bulk_load(void* data, uint64_t pc, uint64_t source, uint32_t, uint32_t barrier, uint32_t mask_and_size,
                   uint32_t multicast) {
  BEGIN;
  return recorder.write_list(BULK_LOAD, {source, mask_and_size, barrier, multicast});
}

PATCH on_bulk_store(void* data, uint64_t pc, uint64_t target, uint32_t, uint32_t size) {
  BEGIN;
  return recorder.write_list(BULK_STORE, {target, size});
}

PATCH on_bulk_send(void* data, uint64_t pc, uint32_t, uint32_t target, uint32_t barrier, uint32_t size) {
  BEGIN;
  return recorder.write_list(BULK_SEND, {target, size, barrier});
}
