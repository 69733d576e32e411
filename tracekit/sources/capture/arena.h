// What the patches on the device and the injected library on the host share.
//
// Records go through a ring in pinned host memory, which the library empties while the kernel runs. They are
// in an order that agrees with every synchronisation: a warp takes its place before the instruction acts, and
// for a wait after it.
#pragma once
#include <stdint.h>

// Keep in step with events.py.
enum Kind : uint8_t {
  ENTER, PASS, CALL, GLOBAL, SHARED, LOCAL, OPERAND, BARRIER, EXIT,
  REMOTE, MBARRIER, MBARRIER_WAIT, COPY_ARRIVE, REMOTE_STORE, TENSOR_LOAD, BULK_LOAD, BULK_STORE, BULK_SEND,
};

enum Flag : uint8_t { WRITTEN = 1, SCATTERED = 2, HAS_DETAIL = 4, MAY_POLL = 8, IN_GRAPH = 16 };

// One warp at one instruction. Lane l touches base + l * stride or, if SCATTERED, the l-th of 32 words that
// follow. The last 16 bytes are written last.
struct alignas(16) Record {
  uint64_t pc, base;
  int32_t stride;
  uint32_t mask;
  uint64_t detail;
  uint32_t warp;
  uint32_t entered, left;  // the SM's clock at both ends of the callback
  uint16_t launch;         // the tag that it was given, or in a graph its grid's number
  Kind kind;
  uint8_t flags;
};

constexpr uint64_t RECORD_WORDS = sizeof(Record) / 8;
constexpr int MAX_SMS = 512, MAX_WARPS = 64;

struct alignas(128) SmState {
  // Which warp may run: its number plus one, above the clock at which it began. 0 if none.
  unsigned long long holder;
  uint32_t spinning;  // one more than the tag of the latest launch whose warps wait for one another
  // For each warp, the address that it polled last, above how often in a row.
  alignas(128) uint64_t polls[MAX_WARPS];
};

struct Ring {
  uint64_t* words;
  volatile uint64_t* emptied;  // words that the library has taken
  uint64_t capacity;           // in words; a power of two
};

// In device memory, aligned to TAGS. A launch's callbacks are given its address plus their tag.
struct Arena {
  Ring ring;
  alignas(128) unsigned long long used;
  alignas(128) unsigned long long emptied;  // a copy that is cheap to read
  SmState sms[MAX_SMS];
};

constexpr uint64_t TAGS = 1 << 16, GRAPH_TAG = 0;
