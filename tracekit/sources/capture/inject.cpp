// The library that the CUDA driver loads into the traced program, through CUDA_INJECTION64_PATH.
//
// It sends each launch's name to tracekit, which answers with the launch's number, or 0 to leave it out. For
// launch N it writes N.events, N.patterns and, last of all, N.launch: lines of a key and its values.
#include <elf.h>
#include <sanitizer.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cstring>
#include <fstream>
#include <map>
#include <memory>
#include <mutex>
#include <sstream>
#include <stdexcept>
#include <string>
#include <utility>

#include "events.h"

namespace {

using std::string;

#define CHECK(call) \
  if (int status = (call)) throw std::runtime_error(#call " failed with status " + std::to_string(status))

const std::pair<Sanitizer_InstructionId, const char*> PATCHES[] = {
    {SANITIZER_INSTRUCTION_BLOCK_ENTER, "on_enter"},
    {SANITIZER_INSTRUCTION_BLOCK_EXIT, "on_leave"},
    {SANITIZER_INSTRUCTION_GLOBAL_MEMORY_ACCESS, "on_global"},
    {SANITIZER_INSTRUCTION_SHARED_MEMORY_ACCESS, "on_shared"},
    {SANITIZER_INSTRUCTION_REMOTE_SHARED_MEMORY_ACCESS, "on_shared"},
    {SANITIZER_INSTRUCTION_LOCAL_MEMORY_ACCESS, "on_local"},
    {SANITIZER_INSTRUCTION_MATRIX_MEMORY_ACCESS, "on_matrix"},
    {SANITIZER_INSTRUCTION_MEMCPY_ASYNC, "on_copy"},
    {SANITIZER_INSTRUCTION_BARRIER, "on_barrier"},
    {SANITIZER_INSTRUCTION_SHFL, "on_pass"},
    {SANITIZER_INSTRUCTION_CALL, "on_call"},
    {SANITIZER_INSTRUCTION_RET, "on_pass"},
};

constexpr size_t PINNED_BYTES = 8 << 20;

struct Module {
  CUcontext context;
  string image, file;  // the cubin, and its name in the folder once it is saved
  std::vector<string> callees;
  bool patched = false;
};

struct Context {
  int number = 0;
  bool has_patches = false;
  Arena* arena = nullptr;
  Fill empty{};
  void* pinned = nullptr;  // inside a launch callback, the device can be copied to pinned memory only
};

struct Launch {
  long number;
  uint16_t grid;
  CUmodule module;
  string name, facts, error;
};

struct State {
  std::recursive_mutex lock;  // held from a launch's beginning to its end, as launches share the arena
  string folder = getenv("TRACEKIT_FOLDER");
  int socket = -1, contexts_seen = 0, modules_saved = 0;
  std::map<CUmodule, Module> modules;
  std::map<CUcontext, Context> contexts;
  std::vector<Launch> running;
  string copies, graph_error;
};
State* state;  // never freed: the driver calls back while the program exits

void save(const string& name, const void* data, size_t bytes) {
  string path = state->folder + "/" + name, scratch = path + ".part";
  std::ofstream file(scratch, std::ios::binary);
  file.write(static_cast<const char*>(data), bytes).flush();
  if (!file || rename(scratch.c_str(), path.c_str()))
    throw std::runtime_error("cannot write " + path + ": " + strerror(errno));
}

long ask_number(const string& name) {
  string line = name + "\n";
  int64_t number = 0;
  if (send(state->socket, line.data(), line.size(), MSG_NOSIGNAL) < 0) return 0;
  while (recv(state->socket, &number, sizeof number, MSG_WAITALL) < 0 && errno == EINTR) continue;
  return number;
}

// Device functions with a section of their own. The others lie inside the kernel that calls them.
std::vector<string> callees_in(const string& image) {
  constexpr int ENTRY = 0x10;
  std::vector<string> names;
  auto header = reinterpret_cast<const Elf64_Ehdr*>(image.data());
  auto sections = reinterpret_cast<const Elf64_Shdr*>(image.data() + header->e_shoff);
  for (auto table = sections; table < sections + header->e_shnum; table++) {
    if (table->sh_type != SHT_SYMTAB) continue;
    auto symbols = reinterpret_cast<const Elf64_Sym*>(image.data() + table->sh_offset);
    for (auto s = symbols; s < symbols + table->sh_size / sizeof *s; s++)
      if (ELF64_ST_TYPE(s->st_info) == STT_FUNC && s->st_shndx && !s->st_value && !(s->st_other & ENTRY))
        names.push_back(image.data() + sections[table->sh_link].sh_offset + s->st_name);
  }
  return names;
}

void patch(CUmodule handle, Module& module) {
  if (module.patched) return;
  Context& context = state->contexts[module.context];
  if (!context.has_patches) CHECK(sanitizerAddPatchesFromFile(getenv("TRACEKIT_PATCHES"), module.context));
  context.has_patches = true;
  for (auto [kind, name] : PATCHES) CHECK(sanitizerPatchInstructions(kind, handle, name));
  CHECK(sanitizerPatchModule(handle));
  module.patched = true;
}

void keep(Module& module) {
  if (!module.file.empty()) return;
  if (module.image.empty()) throw std::runtime_error("the driver did not hand over its code");
  string file = std::to_string(getpid()) + "-" + std::to_string(++state->modules_saved) + ".cubin";
  save(file, module.image.data(), module.image.size());
  module.callees = callees_in(std::exchange(module.image, {}));
  module.file = file;
}

void empty_arena(CUcontext handle, Sanitizer_StreamHandle stream) {
  Context& context = state->contexts[handle];
  if (!context.pinned) CHECK(sanitizerAllocHost(handle, &context.pinned, PINNED_BYTES));
  if (!context.arena) {
    uint64_t bytes = std::stoull(getenv("TRACEKIT_BUFFER_BYTES"));
    if (sanitizerAlloc(handle, reinterpret_cast<void**>(&context.arena), sizeof(Arena) + bytes))
      throw std::runtime_error("the GPU has no room for the record buffer; lower --buffer-mib");
    context.empty = {0, bytes / 8};
    CHECK(sanitizerMemset(context.arena, 0, sizeof(Arena), stream));
  }
  CHECK(sanitizerMemcpyHostToDeviceAsync(context.arena, &context.empty, sizeof(Fill), stream));
}

string describe(const Sanitizer_LaunchData& launch, const Context& context, const Module& module) {
  std::ostringstream facts;
  facts.imbue(std::locale::classic());
  facts << "grid " << launch.gridDim_x << ' ' << launch.gridDim_y << ' ' << launch.gridDim_z << "\nblock "
        << launch.blockDim_x << ' ' << launch.blockDim_y << ' ' << launch.blockDim_z << "\ncluster "
        << launch.clusterDim_x << ' ' << launch.clusterDim_y << ' ' << launch.clusterDim_z << "\nstream "
        << uintptr_t(launch.stream) << "\ncontext " << context.number << "\ncubin " << module.file << '\n';
  return facts.str();
}

void begin(Sanitizer_LaunchData launch, bool in_graph) {
  if (in_graph) launch.stream = launch.apiStream, launch.hStream = launch.hApiStream;
  long number = ask_number(launch.functionName);
  Module& module = state->modules[launch.module];
  Context& context = state->contexts[launch.context];
  if (number) {
    Launch pending{number, uint16_t(in_graph ? launch.gridId : 0), launch.module, launch.functionName,
                   state->copies};
    try {
      keep(module);
      if (!in_graph)
        patch(launch.module, module), empty_arena(launch.context, launch.hStream);
      else if (!state->graph_error.empty())
        throw std::runtime_error(state->graph_error);
      pending.facts += describe(launch, context, module);
    } catch (const std::exception& error) {
      pending.error = error.what();
    }
    state->running.push_back(pending);
  }
  state->copies.clear();
  // The kernels of a graph share the data that was set last.
  void* data = state->running.empty() ? nullptr : context.arena;
  if (module.patched)
    CHECK(sanitizerSetLaunchCallbackData(launch.hLaunch, launch.function, launch.hStream, data));
}

string locate(CUmodule module, const string& function) {
  uint64_t pc = 0, size = 0;
  if (sanitizerGetFunctionPcAndSize(module, function.c_str(), &pc, &size)) return "";
  return "function " + std::to_string(pc) + " " + std::to_string(size) + " " + function + "\n";
}

void download(const Context& context, void* host, void* device, size_t bytes, Sanitizer_StreamHandle stream) {
  for (size_t at = 0; at < bytes; at += PINNED_BYTES) {
    size_t part = std::min(PINNED_BYTES, bytes - at);
    CHECK(sanitizerMemcpyDeviceToHost(context.pinned, static_cast<char*>(device) + at, part, stream));
    memcpy(static_cast<char*>(host) + at, context.pinned, part);
  }
}

void fetch(CUcontext handle, Sanitizer_StreamHandle stream, bool in_graph) {
  if (sanitizerStreamSynchronize(stream)) throw std::runtime_error("it failed on the GPU");
  const Context& context = state->contexts[handle];
  Arena* arena = context.arena;
  Fill filled;
  if (!arena) return;
  download(context, &filled, arena, sizeof filled, stream);
  if (filled.used > filled.capacity)
    throw std::runtime_error("its records outgrew the buffer; pass --buffer-mib " +
                             std::to_string(filled.used * 9 / (1 << 20) + 1));
  std::unique_ptr<uint64_t[]> words(new uint64_t[filled.used]);
  download(context, words.get(), arena + 1, filled.used * 8, stream);
  auto records = by_grid(words.get(), filled.used, in_graph);
  for (Launch& launch : state->running) {
    Events found(std::move(records[launch.grid]));
    string stem = std::to_string(launch.number);
    save(stem + ".events", found.events.data(), found.events.size() * sizeof(Event));
    save(stem + ".patterns", found.patterns.data(), found.patterns.size() * sizeof(Pattern));
    launch.facts += locate(launch.module, launch.name);
    for (auto& callee : state->modules[launch.module].callees) launch.facts += locate(launch.module, callee);
  }
}

void end(CUcontext context, Sanitizer_StreamHandle stream, bool in_graph) {
  if (state->running.empty()) return;
  string failure;
  try {
    fetch(context, stream, in_graph);
  } catch (const std::exception& error) {
    failure = error.what();
  }
  for (Launch& launch : std::exchange(state->running, {})) {
    string error = launch.error.empty() ? failure : launch.error;
    string text = "name " + launch.name + "\n" + (error.empty() ? launch.facts : "error " + error + "\n");
    save(std::to_string(launch.number) + ".launch", text.data(), text.size());
  }
}

void on_resource(Sanitizer_CallbackId id, const void* data) {
  auto module = static_cast<const Sanitizer_ResourceModuleData*>(data);
  auto context = static_cast<const Sanitizer_ResourceContextData*>(data);
  if (id == SANITIZER_CBID_RESOURCE_MODULE_LOADED)
    state->modules[module->module] = {module->context,
                                      module->pCubin ? string(module->pCubin, module->cubinSize) : ""};
  if (id == SANITIZER_CBID_RESOURCE_MODULE_UNLOAD_STARTING) state->modules.erase(module->module);
  if (id == SANITIZER_CBID_RESOURCE_CONTEXT_CREATION_STARTING)
    state->contexts[context->context] = {++state->contexts_seen};
}

// Once a graph is being launched it is too late to patch code or to allocate: either hangs.
void on_graph(Sanitizer_CallbackId id, const void* data) {
  auto graph = static_cast<const Sanitizer_GraphLaunchData*>(data);
  auto node = static_cast<const Sanitizer_GraphNodeLaunchData*>(data);
  try {
    if (id == SANITIZER_CBID_GRAPHS_GRAPHEXEC_CREATING)
      for (auto& [handle, module] : state->modules)
        if (module.context) patch(handle, module);
    if (id == SANITIZER_CBID_GRAPHS_LAUNCH_BEGIN)
      state->lock.lock(), empty_arena(graph->context, graph->hStream);
  } catch (const std::exception& error) {
    state->graph_error = error.what();
  }
  if (id == SANITIZER_CBID_GRAPHS_NODE_LAUNCH_BEGIN && node->nodeType == CU_GRAPH_NODE_TYPE_KERNEL &&
      !node->isGraphUpload)
    begin(node->launchData, true);
  if (id == SANITIZER_CBID_GRAPHS_LAUNCH_END) state->lock.unlock(), end(graph->context, graph->hStream, true);
}

void on_launch(Sanitizer_CallbackId id, const Sanitizer_LaunchData& launch) {
  if (id == SANITIZER_CBID_LAUNCH_BEGIN) state->lock.lock(), begin(launch, false);
  if (id == SANITIZER_CBID_LAUNCH_END) state->lock.unlock(), end(launch.context, launch.hStream, false);
}

void note_copy(const string& direction, uint64_t address, uint64_t bytes) {
  state->copies += "copy " + direction + " " + std::to_string(address) + " " + std::to_string(bytes) + "\n";
}

void on_copy(const Sanitizer_MemcpyData& copy) {
  switch (copy.direction) {
    case SANITIZER_MEMCPY_DIRECTION_HOST_TO_DEVICE:
      return note_copy("host_to_device", copy.dstAddress, copy.size);
    case SANITIZER_MEMCPY_DIRECTION_DEVICE_TO_HOST:
      return note_copy("device_to_host", copy.srcAddress, copy.size);
    case SANITIZER_MEMCPY_DIRECTION_DEVICE_TO_DEVICE:
      return note_copy("device_to_device", copy.dstAddress, copy.size);
    default: return;
  }
}

void on_set(const Sanitizer_MemsetData& set) {
  note_copy("set", set.address, set.width * std::max<uint64_t>(set.height, 1));
}

void callback(void*, Sanitizer_CallbackDomain domain, Sanitizer_CallbackId id, const void* data) try {
  std::lock_guard guard(state->lock);
  if (domain == SANITIZER_CB_DOMAIN_RESOURCE) on_resource(id, data);
  if (domain == SANITIZER_CB_DOMAIN_GRAPHS) on_graph(id, data);
  if (domain == SANITIZER_CB_DOMAIN_LAUNCH) on_launch(id, *static_cast<const Sanitizer_LaunchData*>(data));
  if (domain == SANITIZER_CB_DOMAIN_MEMCPY) on_copy(*static_cast<const Sanitizer_MemcpyData*>(data));
  if (domain == SANITIZER_CB_DOMAIN_MEMSET) on_set(*static_cast<const Sanitizer_MemsetData*>(data));
} catch (const std::exception& error) {
  fprintf(stderr, "tracekit: %s\n", error.what());
}

void subscribe() {
  sockaddr_un address{AF_UNIX};
  (state->folder + "/socket").copy(address.sun_path, sizeof address.sun_path - 1);
  state->socket = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  CHECK(connect(state->socket, reinterpret_cast<sockaddr*>(&address), sizeof address));
  Sanitizer_SubscriberHandle subscriber;
  CHECK(sanitizerSubscribe(&subscriber, callback, nullptr));
  for (auto domain : {SANITIZER_CB_DOMAIN_LAUNCH, SANITIZER_CB_DOMAIN_GRAPHS, SANITIZER_CB_DOMAIN_MEMCPY,
                      SANITIZER_CB_DOMAIN_MEMSET})
    CHECK(sanitizerEnableDomain(1, subscriber, domain));
  for (auto id : {SANITIZER_CBID_RESOURCE_MODULE_LOADED, SANITIZER_CBID_RESOURCE_MODULE_UNLOAD_STARTING,
                  SANITIZER_CBID_RESOURCE_CONTEXT_CREATION_STARTING})
    CHECK(sanitizerEnableCallback(1, subscriber, SANITIZER_CB_DOMAIN_RESOURCE, id));
}

}  // namespace

extern "C" int InitializeInjection() try {
  if (!state && getenv("TRACEKIT_FOLDER")) state = new State, subscribe();
  return 1;
} catch (const std::exception& error) {
  fprintf(stderr, "tracekit: %s\n", error.what());
  return 1;
}
