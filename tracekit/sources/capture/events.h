// Turns the arena's records into the files that recording.py reads.
#pragma once
#include <algorithm>
#include <array>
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
using Pattern = std::array<int64_t, 32>;

struct Events {
  std::vector<Event> events;  // by warp, then in the order that the warp raised them
  std::vector<Pattern> patterns;

  explicit Events(std::vector<const Record*> records) {
    std::stable_sort(records.begin(), records.end(), [](auto a, auto b) { return a->warp < b->warp; });
    const Record* previous = nullptr;
    for (const Record* record : records) {
      bool follows = previous && previous->warp == record->warp && previous->kind != BARRIER;
      int32_t cycles = follows ? std::max(int32_t(record->entered - previous->left), 0) : 0;
      Event event{record->pc,
                  0,
                  record->warp,
                  record->mask,
                  0,
                  record->kind,
                  std::min(cycles / CYCLES_PER_TICK, MAX_TICKS)};
      if (record->kind != PASS && record->kind < BARRIER) place(*record, event);
      events.push_back(event);
      previous = record;
    }
  }

 private:
  struct Hash {
    size_t operator()(const Pattern& pattern) const {
      return std::hash<std::string_view>()({reinterpret_cast<const char*>(&pattern), sizeof pattern});
    }
  };
  std::unordered_map<Pattern, uint32_t, Hash> known;

  void place(const Record& record, Event& event) {
    auto listed = reinterpret_cast<const uint64_t*>(&record + 1);
    auto address = [&](int lane) {
      return record.scattered ? listed[lane] : record.base + int64_t(record.stride) * lane;
    };
    event.base = address(__builtin_ctz(record.mask));
    Pattern pattern{};
    for (int lane = 0; lane < 32; lane++)
      if (record.mask >> lane & 1) pattern[lane] = address(lane) - event.base;
    auto [entry, added] = known.try_emplace(pattern, patterns.size());
    if (added) patterns.push_back(pattern);
    event.pattern = entry->second;
  }
};

// The records of each kernel of a graph launch or, all under 0, those of a plain launch.
inline auto by_grid(const uint64_t* words, uint64_t used, bool in_graph) {
  std::unordered_map<uint16_t, std::vector<const Record*>> records;
  for (uint64_t at = 0; at < used;) {
    auto record = reinterpret_cast<const Record*>(words + at);
    records[in_graph ? record->grid : 0].push_back(record);
    at += RECORD_WORDS + (record->scattered ? 32 : 0);
  }
  return records;
}
