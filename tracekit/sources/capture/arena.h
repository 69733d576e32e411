// The device buffer that the patches fill and the injected library reads.
#pragma once
#include <stdint.h>

// Keep in step with recording.py.
enum Kind : uint8_t { ENTER, PASS, CALL, GLOBAL, SHARED, LOCAL, COPY_TARGET, BARRIER, EXIT };

// One warp at one instruction. Unless `scattered`, lane l touches base + l * stride; if so, 32 addresses
// follow.
struct Record {
  uint64_t pc, base;
  int32_t stride;
  uint32_t mask, warp;
  uint32_t entered, left;  // the SM's clock at both ends of the callback
  uint16_t grid;           // tells the kernels of a graph launch apart
  Kind kind;
  bool scattered;
};

constexpr uint64_t RECORD_WORDS = sizeof(Record) / 8;

// `used` runs on past `capacity`, and so tells how much room the kernel needs.
struct Fill {
  unsigned long long used, capacity;  // in 8-byte words
};

// Which of an SM's warps may run: its number plus one, above the clock at which it began. 0 if none.
struct alignas(128) Turn {
  unsigned long long holder;
};

constexpr int MAX_SMS = 512;

// Records follow this header.
struct Arena {
  Fill fill;
  Turn turns[MAX_SMS];
};
