// Turns one launch's records into the files that events.py reads.
#pragma once
#include <algorithm>
#include <array>
#include <fstream>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "arena.h"

// Lane l touches base + patterns[pattern][l].
struct Event {
  uint64_t pc, base;
  uint32_t warp, mask, pattern;
  uint32_t kind : 8;
  uint32_t ticks : 24;  // of CYCLES_PER_TICK since the warp's previous event; 0 after a barrier
};

constexpr uint32_t CYCLES_PER_TICK = 16, MAX_TICKS = (1 << 24) - 1;
using Pattern = std::array<uint64_t, 32>;

class EventFiles {
 public:
  EventFiles(const std::string& stem, uint64_t warps)
      : events(stem + ".events", std::ios::binary),
        patterns(stem + ".patterns", std::ios::binary),
        left(warps) {}

  // `listed` holds the lanes' words of a SCATTERED record.
  void add(const Record& record, const Pattern& listed) {
    if (record.warp >= left.size()) return;
    uint32_t& before = left[record.warp];
    int32_t cycles = before ? std::max(int32_t(record.entered - before), 0) : 0;
    before = record.kind == BARRIER ? 0 : record.left;
    uint32_t ticks = std::min(cycles / CYCLES_PER_TICK, MAX_TICKS);
    Event event{record.pc, 0, record.warp, record.mask, 0, record.kind, ticks};
    if (record.flags & SCATTERED)
      place_scattered(record, listed, event);
    else
      place_strided(record, event);
    write(events, event);
    if (record.flags & HAS_DETAIL)
      write(events, Event{record.pc, record.detail, record.warp, record.mask, strided(0, 1), OPERAND, 0});
  }

  bool flush() { return events.flush() && patterns.flush(); }

 private:
  // Irregular kernels have as many patterns as events, so only so many are remembered.
  static constexpr size_t REMEMBERED = 1 << 16;

  struct Hash {
    size_t operator()(const Pattern& pattern) const {
      return std::hash<std::string_view>()({reinterpret_cast<const char*>(&pattern), sizeof pattern});
    }
  };

  std::ofstream events, patterns;
  std::vector<uint32_t> left;  // each warp's clock after its latest event
  std::unordered_map<Pattern, uint32_t, Hash> known;
  std::unordered_map<uint64_t, uint32_t> known_strides;
  uint32_t pattern_count = 0;

  template <class T>
  static void write(std::ofstream& file, const T& value) {
    file.write(reinterpret_cast<const char*>(&value), sizeof value);
  }

  uint32_t number(const Pattern& pattern) {
    if (known.size() == REMEMBERED) known.clear();
    auto [entry, added] = known.try_emplace(pattern, pattern_count);
    if (added) write(patterns, pattern), pattern_count++;
    return entry->second;
  }

  uint32_t strided(int32_t stride, uint32_t mask) {
    auto [entry, added] = known_strides.try_emplace(uint64_t(stride) << 32 | mask);
    if (added) {
      Pattern pattern{};
      for (int lane = 0; lane < 32; lane++)
        if (mask >> lane & 1) pattern[lane] = int64_t(stride) * (lane - __builtin_ctz(mask));
      entry->second = number(pattern);
    }
    return entry->second;
  }

  void place_strided(const Record& record, Event& event) {
    event.base = record.base + int64_t(record.stride) * __builtin_ctz(record.mask);
    event.pattern = strided(record.stride, record.mask);
  }

  void place_scattered(const Record& record, Pattern listed, Event& event) {
    if (record.kind < TENSOR_LOAD) {  // from there on, the words are arguments
      event.base = listed[__builtin_ctz(record.mask)];
      for (int lane = 0; lane < 32; lane++)
        listed[lane] = record.mask >> lane & 1 ? listed[lane] - event.base : 0;
    }
    event.pattern = number(listed);
  }
};
