// The device buffer that the patches fill and the injected library reads.
#pragma once
#include <stdint.h>

// Keep in step with recording.py.
enum Kind : uint8_t { ENTER, PASS, CALL, GLOBAL, SHARED, LOCAL, COPY_TARGET };

// One warp at one instruction. Unless `scattered`, lane l touches base + l * stride; if so, 32 addresses follow.
struct Record {
  uint64_t pc, base;
  int32_t stride;
  uint32_t mask, warp;
  uint32_t entered, left;  // the SM's clock at both ends of the callback
  uint16_t node;           // which kernel of a graph launch
  Kind kind;
  bool scattered;
};

constexpr uint64_t RECORD_WORDS = sizeof(Record) / 8;

// Records follow this header. `used` runs on past `capacity`, and so tells how much room the kernel needs.
struct Arena {
  unsigned long long used, capacity;  // in 8-byte words
};

// The patches' user data is the arena's address, with the node number in the bits that addresses leave free.
constexpr int NODE_SHIFT = 48;
