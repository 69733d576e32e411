// Empties the rings on a thread of its own, and finishes each launch's files once all its threads have exited.
//
// The program's kernels are not synchronised, so those that must run together, or wait for the host, can.
#pragma once
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstring>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <stdexcept>
#include <thread>
#include <utility>

#include "events.h"

inline void save(const std::string& path, std::string_view bytes) {
  std::string scratch = path + ".part";
  std::ofstream file(scratch, std::ios::binary);
  file.write(bytes.data(), bytes.size()).flush();
  if (!file || rename(scratch.c_str(), path.c_str()))
    throw std::runtime_error("cannot write " + path + ": " + strerror(errno));
}

struct Recording {
  std::string stem, facts;
  const void* context;
  uint16_t tag;
  bool in_graph;
  uint64_t warps, threads_left;
  bool described = false;  // the facts are complete
  bool done = false;
  bool concurrent = false;  // it waited for something that the program started later, or was that
  std::unique_ptr<EventFiles> files;
};

class Drain {
  using Clock = std::chrono::steady_clock;
  using Lock = std::unique_lock<std::mutex>;

 public:
  void add_ring(const void* context, Ring ring) {
    Lock lock(mutex);
    rings[context] = ring;
    if (!std::exchange(started, true)) std::thread([this] { run(); }).detach();
  }

  void begin(std::shared_ptr<Recording> recording) {
    Lock lock(mutex);
    for (auto& other : running) recording->concurrent |= other->concurrent;
    running.push_back(recording);
  }

  void describe(Recording& recording, const std::string& facts) {
    Lock lock(mutex);
    recording.facts += facts, recording.described = true;
  }

  // Launches run one at a time where they can. This gives up on one that is silent, or only polls.
  void await(Recording& recording) {
    using namespace std::chrono_literals;
    Lock lock(mutex);
    auto began = last_work = Clock::now();
    while (!recording.done) {
      finished.wait_for(lock, 10ms);
      auto now = Clock::now();
      bool is_stuck = now - last_work > 500ms && now - last_poll < 100ms;
      if (is_stuck)
        for (auto& each : running) each->concurrent = true;
      if (is_stuck || now - last_work > (gave_up ? 20ms : 2s) || now - began > (gave_up ? 1s : 20s)) break;
    }
    gave_up = !recording.done;
  }

  // The context's ring is about to be freed; null for all of them.
  void close(const void* context) {
    using namespace std::chrono_literals;
    Lock lock(mutex);
    auto is_closing = [&](auto& each) { return !context || each->context == context; };
    last_work = Clock::now();
    while (std::any_of(running.begin(), running.end(), is_closing) && Clock::now() - last_work < 1s)
      finished.wait_for(lock, 10ms);
    for (auto& each : running)
      if (is_closing(each)) finish(*each, each->files ? "it failed on the GPU, or was still running at the end"
                                                      : "it never ran, or could not be instrumented");
    running.remove_if(is_closing);
    context ? void(rings.erase(context)) : rings.clear();
  }

 private:
  static constexpr int BATCH = 1 << 14;

  std::mutex mutex;
  std::condition_variable finished;
  std::map<const void*, Ring> rings;
  std::list<std::shared_ptr<Recording>> running;
  Clock::time_point last_work, last_poll;
  bool started = false, gave_up = false;

  void run() {
    using namespace std::chrono_literals;
    for (;;) {
      Lock lock(mutex);
      bool took = false;
      for (auto& [context, ring] : rings) took |= take(context, ring);
      for (auto& each : running)
        if (each->described && !each->threads_left) finish(*each, "");
      running.remove_if([](auto& each) { return each->done; });
      auto pause = took ? 1us : running.empty() ? 500us : 20us;
      lock.unlock();
      std::this_thread::sleep_for(pause);
    }
  }

  bool take(const void* context, const Ring& ring) {
    uint64_t start = *ring.emptied, at = start, wrap = ring.capacity - 1;
    auto take_words = [&](void* target, uint64_t count) {
      for (uint64_t index = 0; index < count; index++, at++) {
        uint64_t word = std::exchange(ring.words[at & wrap], 0);
        memcpy(static_cast<char*>(target) + 8 * index, &word, 8);
      }
    };
    bool works = false, polls = false;
    for (int count = 0; count < BATCH; count++) {
      if (!__atomic_load_n(&ring.words[(at + RECORD_WORDS - 1) & wrap], __ATOMIC_ACQUIRE)) break;
      Record record;
      Pattern listed;
      take_words(&record, RECORD_WORDS);
      if (record.flags & SCATTERED) take_words(&listed, 32);
      polls |= record.flags & MAY_POLL;
      works |= !(record.flags & MAY_POLL) && record.kind != BARRIER && record.kind != PASS;
      deliver(context, record, listed);
    }
    std::atomic_thread_fence(std::memory_order_seq_cst);
    *ring.emptied = at;
    if (works) last_work = Clock::now();
    if (polls) last_poll = Clock::now();
    return at != start;
  }

  void deliver(const void* context, const Record& record, const Pattern& listed) {
    for (auto& each : running) {
      bool is_its = each->tag == record.launch && each->in_graph == bool(record.flags & IN_GRAPH);
      if (!is_its || each->context != context || !each->threads_left) continue;
      if (!each->files) each->files = std::make_unique<EventFiles>(each->stem, each->warps);
      each->files->add(record, listed);
      if (record.kind == EXIT) each->threads_left -= __builtin_popcount(record.mask);
      return;
    }
  }

  void finish(Recording& recording, std::string error) try {
    recording.done = true, gave_up = false;
    finished.notify_all();
    if (recording.files && !recording.files->flush())
      error = std::string("its records do not fit in TMPDIR: ") + strerror(errno);
    recording.files.reset();
    if (!error.empty()) {
      recording.facts += "error " + error + "\n";
      remove((recording.stem + ".events").c_str()), remove((recording.stem + ".patterns").c_str());
    }
    save(recording.stem + ".launch", recording.facts + (recording.concurrent ? "concurrent 1\n" : ""));
  } catch (const std::exception& failure) {
    fprintf(stderr, "tracekit: %s\n", failure.what());
  }
};
