// Says whether the program is inside the region that the user chose: an NVTX range, or a started profiler.
#pragma once
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <cwchar>
#include <string>
#include <vector>

#if __has_include(<nvtx3/nvToolsExt.h>)
#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>
#define HAS_NVTX
#endif

namespace region {

inline std::atomic<int> open_ranges;  // on any thread: PyTorch runs the backward pass on its own
inline std::atomic<bool> profiling;

inline bool is_inside() {
  static const bool needs_range = getenv("TRACEKIT_NVTX"), needs_profiler = getenv("TRACEKIT_PROFILER");
  return (!needs_range || open_ranges > 0) && (!needs_profiler || profiling);
}

#ifdef HAS_NVTX
inline thread_local std::vector<bool> pushed;  // whether each range is the chosen one
// The handle of a registered string, and the lowest bit of a range's id, say the same.
constexpr uintptr_t OTHER = 2, CHOSEN = 3;

inline bool is_chosen(const char* name) { return name && !strcmp(name, getenv("TRACEKIT_NVTX")); }
inline bool is_chosen(const wchar_t* name) {
  return name && is_chosen(std::string(name, name + wcslen(name)).c_str());
}
inline bool is_chosen(const nvtxEventAttributes_t* event) {
  if (event->messageType == NVTX_MESSAGE_TYPE_ASCII) return is_chosen(event->message.ascii);
  if (event->messageType == NVTX_MESSAGE_TYPE_UNICODE) return is_chosen(event->message.unicode);
  return event->messageType == NVTX_MESSAGE_TYPE_REGISTERED && uintptr_t(event->message.registered) == CHOSEN;
}

template <class Name>
int push(Name name) {
  pushed.push_back(is_chosen(name));
  open_ranges += pushed.back();
  return pushed.size() - 1;
}
inline int pop() {
  if (pushed.empty()) return -1;
  open_ranges -= pushed.back();
  pushed.pop_back();
  return pushed.size();
}
template <class Name>
uint64_t start(Name name) {
  static std::atomic<uint64_t> started;
  open_ranges += is_chosen(name);
  return ++started << 1 | is_chosen(name);
}
inline void end(uint64_t range) { open_ranges -= range & 1; }

// As in Nsight Compute, a plain name is one of the default domain.
using Event = const nvtxEventAttributes_t*;
inline int push_in(void* domain, Event event) { return domain ? 0 : push(event); }
inline int pop_in(void* domain) { return domain ? 0 : pop(); }
inline uint64_t start_in(void* domain, Event event) { return domain ? 0 : start(event); }
inline void end_in(void*, uint64_t range) { end(range); }
inline uintptr_t create_domain(const void*) { return OTHER; }
template <class Name>
uintptr_t register_string(void*, Name name) {
  return is_chosen(name) ? CHOSEN : OTHER;
}

inline bool listen(NvtxGetExportTableFunc_t exported) {
  auto callbacks = static_cast<const NvtxExportTableCallbacks*>(exported(NVTX_ETID_CALLBACKS));
  NvtxFunctionTable core, domains;
  unsigned size;
  if (!getenv("TRACEKIT_NVTX") || !callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_CORE, &core, &size) ||
      !callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_CORE2, &domains, &size))
    return false;
  auto set = [](NvtxFunctionPointer* slot, auto* function) { *slot = NvtxFunctionPointer(function); };
  set(core[NVTX_CBID_CORE_RangePushA], &push<const char*>);
  set(core[NVTX_CBID_CORE_RangePushW], &push<const wchar_t*>);
  set(core[NVTX_CBID_CORE_RangePushEx], &push<Event>);
  set(core[NVTX_CBID_CORE_RangePop], &pop);
  set(core[NVTX_CBID_CORE_RangeStartA], &start<const char*>);
  set(core[NVTX_CBID_CORE_RangeStartW], &start<const wchar_t*>);
  set(core[NVTX_CBID_CORE_RangeStartEx], &start<Event>);
  set(core[NVTX_CBID_CORE_RangeEnd], &end);
  set(domains[NVTX_CBID_CORE2_DomainRangePushEx], &push_in);
  set(domains[NVTX_CBID_CORE2_DomainRangePop], &pop_in);
  set(domains[NVTX_CBID_CORE2_DomainRangeStartEx], &start_in);
  set(domains[NVTX_CBID_CORE2_DomainRangeEnd], &end_in);
  set(domains[NVTX_CBID_CORE2_DomainCreateA], &create_domain);
  set(domains[NVTX_CBID_CORE2_DomainCreateW], &create_domain);
  set(domains[NVTX_CBID_CORE2_DomainRegisterStringA], &register_string<const char*>);
  set(domains[NVTX_CBID_CORE2_DomainRegisterStringW], &register_string<const wchar_t*>);
  return true;
}
#endif

}  // namespace region
