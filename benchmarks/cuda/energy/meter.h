// Time and power of a kernel that is launched back to back, from NVML's energy counter.
//
// The counter moves about ten times a second. Power is taken between two of its updates, so that half a
// second is enough. The card's settings are only read.
#pragma once
#include <cuda_runtime.h>
#include <dlfcn.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <thread>
#include <vector>

#define CHECK(call) \
  if (int status = (call)) fprintf(stderr, "%s failed with status %d\n", #call, status), exit(1)

template <class T>
T* on_device(const std::vector<T>& values) {
  T* copy;
  CHECK(cudaMalloc(&copy, values.size() * sizeof(T)));
  CHECK(cudaMemcpy(copy, values.data(), values.size() * sizeof(T), cudaMemcpyHostToDevice));
  return copy;
}

inline int sm_count() {
  int count;
  CHECK(cudaDeviceGetAttribute(&count, cudaDevAttrMultiProcessorCount, 0));
  return count;
}

struct Reading {
  double time_s = 0, power_w = 0;
  unsigned sm_mhz = 0, celsius = 0;

  static constexpr const char* COLUMNS = "time_s,power_w,energy_j,sm_mhz,celsius";
  void print() const { printf("%.6g,%.5g,%.6g,%u,%u", time_s, power_w, time_s * power_w, sm_mhz, celsius); }
};

class Meter {
 public:
  using Launch = std::function<void(cudaStream_t)>;

  // Measures the first card, so run it on a machine with one.
  Meter(double settle_s, int updates) : settle_s(settle_s), updates(updates) {
    CHECK(!(library = dlopen("libnvidia-ml.so.1", RTLD_NOW)));
    CHECK(nvml("nvmlInit_v2"));
    CHECK(nvml("nvmlDeviceGetHandleByIndex_v2", 0u, &device));
  }

  // The power of whatever the card is doing.
  Reading watch() {
    Reading reading;
    struct Update {
      double time_s;
      unsigned long long millijoules;
    } first{}, last{now(), counter()};
    double start = now();
    for (int seen = 0; seen <= updates;) {
      std::this_thread::sleep_for(std::chrono::microseconds(200));
      Update update{now(), counter()};
      CHECK(update.time_s - last.time_s > 5);  // the counter is stuck
      if (update.millijoules == last.millijoules) continue;
      last = update;
      if (last.time_s - start >= settle_s && !seen++) first = last;
    }
    reading.power_w = (last.millijoules - first.millijoules) / 1e3 / (last.time_s - first.time_s);
    CHECK(nvml("nvmlDeviceGetClockInfo", device, /* SM */ 1, &reading.sm_mhz));
    CHECK(nvml("nvmlDeviceGetTemperature", device, /* core */ 0, &reading.celsius));
    return reading;
  }

  Reading repeating(const Launch& launch) {
    cudaStream_t stream;
    cudaEvent_t start, ends[2];
    CHECK(cudaStreamCreate(&stream));
    for (auto event : {&start, ends, ends + 1}) CHECK(cudaEventCreate(event));
    auto seconds_until = [&](cudaEvent_t end) {
      float milliseconds;
      CHECK(cudaEventSynchronize(end));
      CHECK(cudaEventElapsedTime(&milliseconds, start, end));
      return milliseconds / 1e3;
    };
    CHECK(cudaEventRecord(start, stream));
    launch(stream);
    CHECK(cudaEventRecord(ends[0], stream));

    // Graphs of about 10 ms, two at a time, leave the card no gap to wait for the host in.
    int batch = std::clamp(int(0.01 / seconds_until(ends[0])), 1, 1000), batches = 0;
    cudaGraph_t graph;
    cudaGraphExec_t runnable;
    CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    for (int k = 0; k < batch; k++) launch(stream);
    CHECK(cudaStreamEndCapture(stream, &graph));
    CHECK(cudaGraphInstantiate(&runnable, graph));
    CHECK(cudaGraphUpload(runnable, stream));

    Reading reading;
    std::atomic<bool> done = false;
    CHECK(cudaEventRecord(start, stream));
    std::thread watcher([&] { reading = watch(), done = true; });
    for (; !done; batches++) {
      CHECK(cudaEventSynchronize(ends[batches % 2]));
      CHECK(cudaGraphLaunch(runnable, stream));
      CHECK(cudaEventRecord(ends[batches % 2], stream));
    }
    watcher.join();
    reading.time_s = seconds_until(ends[(batches - 1) % 2]) / batches / batch;
    CHECK(cudaGraphExecDestroy(runnable));
    CHECK(cudaGraphDestroy(graph));
    for (auto event : {start, ends[0], ends[1]}) CHECK(cudaEventDestroy(event));
    CHECK(cudaStreamDestroy(stream));
    return reading;
  }

 private:
  double settle_s;
  int updates;
  void *library, *device;

  static double now() {
    return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
  }

  // The driver ships the library, but not every toolkit has its header.
  template <class... Arguments>
  int nvml(const char* name, Arguments... arguments) {
    auto function = reinterpret_cast<int (*)(Arguments...)>(dlsym(library, name));
    return function ? function(arguments...) : -1;
  }

  unsigned long long counter() {
    unsigned long long millijoules;
    CHECK(nvml("nvmlDeviceGetTotalEnergyConsumption", device, &millijoules));
    return millijoules;
  }
};
