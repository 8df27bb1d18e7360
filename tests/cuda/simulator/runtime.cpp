// Stands in for the CUDA runtime, so that programs built by nvcc run their PTX on the host. There
// are two devices. Work runs only when something waits for it, so a missing wait gives wrong data.

#include <cuda_runtime_api.h>

#include <cstdlib>
#include <deque>
#include <functional>
#include <list>
#include <mutex>
#include <optional>
#include <utility>

#include "executor.hpp"

// NOLINTBEGIN(readability-identifier-naming,bugprone-reserved-identifier,performance-no-int-to-ptr,readability-inconsistent-declaration-parameter-name)
using Task = std::function<void()>;

struct CUgraph_st {
  std::vector<Task> tasks;
};

struct CUstream_st {
  int device = 0;
  std::deque<Task> tasks{};
  CUgraph_st* capture = nullptr;
};

struct CUevent_st {
  CUstream_st* pending_on = nullptr;
  float time = 0;
};

namespace {

using namespace simulator;

constexpr int device_count = 2;

struct Function {
  std::string_view module;
  std::string name;
  std::optional<Kernel> kernel{};
};

struct State {
  std::recursive_mutex mutex;
  Memory memory;
  std::map<const void*, Function> functions;
  std::list<CUstream_st> streams{{0}, {1}};  // from each device's default one on
  int captures = 0;
  float clock = 0;
};

/// The one state, locked for a statement or a scope.
class Runtime {
 public:
  State* operator->() const { return &state(); }

 private:
  static State& state() {
    static auto* const state = new State;
    return *state;
  }

  std::lock_guard<std::recursive_mutex> lock_{state().mutex};
};

thread_local int current = 0;
thread_local cudaError_t last_error = cudaSuccess;
thread_local cudaLaunchConfig_t pushed{};

cudaError_t refuse(cudaError_t error) { return last_error = error; }

CUstream_st& stream_of(cudaStream_t stream) {
  const bool is_default =
      stream == nullptr || stream == cudaStreamLegacy || stream == cudaStreamPerThread;
  return is_default ? *std::next(Runtime()->streams.begin(), current) : *stream;
}

cudaError_t enqueue(cudaStream_t handle, Task task) {
  const Runtime runtime;
  CUstream_st& stream = stream_of(handle);
  if (stream.capture != nullptr) {
    stream.capture->tasks.push_back(std::move(task));
  } else {
    stream.tasks.push_back(std::move(task));
  }
  return cudaSuccess;
}

cudaError_t run_while(CUstream_st& stream, const std::function<bool()>& wanted) {
  const Runtime runtime;
  if (stream.capture != nullptr) return refuse(cudaErrorStreamCaptureUnsupported);
  for (; !stream.tasks.empty() && wanted(); stream.tasks.pop_front()) stream.tasks.front()();
  return cudaSuccess;
}

cudaError_t allocate(void** pointer, std::size_t size, int device) {
  const Runtime runtime;
  if (runtime->captures != 0) return refuse(cudaErrorStreamCaptureUnsupported);
  *pointer = reinterpret_cast<void*>(runtime->memory.allocate(size, device));
  return *pointer == nullptr ? refuse(cudaErrorMemoryAllocation) : cudaSuccess;
}

const Kernel& kernel_of(const void* function) {
  const Runtime runtime;
  Function& found = runtime->functions.at(function);
  if (!found.kernel) found.kernel = parse_kernel(found.module, found.name);
  return *found.kernel;
}

template <class T, class Value>
cudaError_t give(T* result, Value value) {
  *result = value;
  return cudaSuccess;
}

}  // namespace

extern "C" {

// What nvcc's generated code calls.

void** __cudaRegisterFatBinary(void* wrapper) {
  const char* const binary = static_cast<const char**>(wrapper)[1];
  std::size_t size = 0;
  std::memcpy(&size, binary + 8, sizeof size);
  const std::string_view all(binary + 16, size);
  // Of the PTX for several architectures, the one that is asked for or else the last.
  const char* const wanted = std::getenv("SIMULATED_SM");  // NOLINT(concurrency-mt-unsafe)
  const std::size_t start =
      all.rfind("\n.target sm_" + std::string(wanted == nullptr ? "" : wanted));
  return reinterpret_cast<void**>(
      new std::string_view(start == std::string_view::npos ? "" : all.data() + start));
}

void __cudaRegisterFunction(void** module, const char* function, char* name, const char*, int,
                            uint3*, uint3*, dim3*, dim3*, int*) {
  Runtime()->functions.emplace(function,
                               Function{*reinterpret_cast<std::string_view*>(module), name});
}

void __cudaRegisterVar(void**, char*, char*, const char*, int, std::size_t, int, int) {}
void __cudaRegisterFatBinaryEnd(void**) {}
void __cudaUnregisterFatBinary(void** module) {
  delete reinterpret_cast<std::string_view*>(module);
}
char __cudaInitModule(void**) { return 1; }

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, std::size_t shared,
                                     cudaStream_t stream) {
  pushed = {grid, block, shared, stream, nullptr, 0};
  return 0;
}

cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, std::size_t* shared, void* stream) {
  *grid = pushed.gridDim;
  *block = pushed.blockDim;
  *shared = pushed.dynamicSmemBytes;
  return give(static_cast<cudaStream_t*>(stream), pushed.stream);
}

cudaError_t __cudaGetKernel(const void** kernel, const void* function) {
  return give(kernel, function);
}

cudaError_t __cudaLaunchKernel(const void* kernel, dim3 grid, dim3 block, void** arguments,
                               std::size_t shared, cudaStream_t stream) {
  return cudaLaunchKernel(kernel, grid, block, arguments, shared, stream);
}

// Kernels.

cudaError_t cudaLaunchKernel(const void* function, dim3 grid, dim3 block, void** arguments,
                             std::size_t shared, cudaStream_t stream) {
  const Kernel& kernel = kernel_of(function);
  if (stream_of(stream).device != current) return refuse(cudaErrorInvalidResourceHandle);
  if (grid.x == 0 || block.x == 0 || block.x > kernel.max_threads ||
      grid.y * grid.z * block.y * block.z != 1 || kernel.shared_bytes + shared > 48 << 10) {
    return refuse(cudaErrorInvalidConfiguration);
  }
  Launch launch{&kernel, current, grid.x, block.x, shared, {}};
  for (const auto& [offset, size] : kernel.parameters) {
    launch.parameters.resize(offset + size);
    std::memcpy(&launch.parameters[offset], *arguments++, size);
  }
  return enqueue(stream, [launch] { execute(launch, Runtime()->memory); });
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* config, const void* function,
                                void** arguments) {
  return cudaLaunchKernel(function, config->gridDim, config->blockDim, arguments,
                          config->dynamicSmemBytes, config->stream);
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* function) {
  const std::string_view module = Runtime()->functions.at(function).module;
  *attributes = {};
  return give(&attributes->ptxVersion,
              std::stoi(std::string(module.substr(module.find("sm_") + 3, 3))));
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks, const void*, int,
                                                                   std::size_t, unsigned) {
  return give(blocks, 2);
}

// Devices and errors.

cudaError_t cudaGetDeviceCount(int* count) { return give(count, device_count); }
cudaError_t cudaGetDevice(int* device) { return give(device, current); }

cudaError_t cudaSetDevice(int device) {
  return device < 0 || device >= device_count ? refuse(cudaErrorInvalidDevice)
                                              : give(&current, device);
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int) {
  if (attribute == cudaDevAttrMaxGridDimX) return give(value, INT32_MAX);
  return attribute == cudaDevAttrMultiProcessorCount ? give(value, 2)
                                                     : refuse(cudaErrorInvalidValue);
}

cudaError_t cudaPeekAtLastError() { return last_error; }
cudaError_t cudaGetLastError() { return std::exchange(last_error, cudaSuccess); }
const char* cudaGetErrorName(cudaError_t) { return "simulated"; }
const char* cudaGetErrorString(cudaError_t) { return "the simulator refused"; }

// Memory.

cudaError_t cudaMalloc(void** pointer, std::size_t size) {
  return allocate(pointer, size, current);
}
cudaError_t cudaMallocHost(void** pointer, std::size_t size) {
  return allocate(pointer, size, host);
}
cudaError_t cudaFreeHost(void* pointer) { return cudaFree(pointer); }

cudaError_t cudaFree(void* pointer) {
  const cudaError_t error = cudaDeviceSynchronize();
  if (error == cudaSuccess && pointer != nullptr) {
    Runtime()->memory.release(reinterpret_cast<Word>(pointer));
  }
  return error;
}

cudaError_t cudaMemGetInfo(std::size_t* free, std::size_t* total) {
  *free = Runtime()->memory.free_bytes(current);
  return give(total, Memory::per_device);
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* pointer) {
  const Runtime runtime;
  *attributes = {};
  if (const Allocation* const found = runtime->memory.find(reinterpret_cast<Word>(pointer), 0)) {
    attributes->type = found->device == host ? cudaMemoryTypeHost : cudaMemoryTypeDevice;
    attributes->device = found->device;
  }
  return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void* to, int byte, std::size_t size, cudaStream_t stream) {
  return enqueue(stream, [=] {
    std::uint8_t* const bytes = Runtime()->memory.bytes_at(to, size);
    if (byte != 0 || size < Memory::sparse_size || madvise(bytes, size, MADV_DONTNEED) != 0) {
      std::memset(bytes, byte, size);
    }
  });
}

/// As the real one may, it waits if either end is memory that is not pinned.
cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t size, cudaMemcpyKind,
                            cudaStream_t stream) {
  const Runtime runtime;
  const Memory& memory = runtime->memory;
  enqueue(stream, [=, &memory] {
    std::memcpy(memory.bytes_at(to, size), memory.bytes_at(from, size), size);
  });
  const auto is_known = [&](const void* end) {
    return memory.find(reinterpret_cast<Word>(end), 0) != nullptr;
  };
  return is_known(to) && is_known(from) ? cudaSuccess : cudaStreamSynchronize(stream);
}

// Streams, which are all non-blocking, events and graphs.

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned) {
  return give(stream, &Runtime()->streams.emplace_back(CUstream_st{current}));
}

cudaError_t cudaStreamDestroy(cudaStream_t) { return cudaSuccess; }

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return run_while(stream_of(stream), [] { return true; });
}

cudaError_t cudaDeviceSynchronize() {
  const Runtime runtime;
  if (runtime->captures != 0) return refuse(cudaErrorStreamCaptureUnsupported);
  for (CUstream_st& stream : runtime->streams) cudaStreamSynchronize(&stream);
  return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned) {
  return give(event, new CUevent_st);
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  cudaEventSynchronize(event);
  delete event;
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  const Runtime runtime;
  event->pending_on = &stream_of(stream);
  return enqueue(stream, [event] { *event = {nullptr, ++Runtime()->clock}; });
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  const Runtime runtime;
  if (event->pending_on == nullptr) return cudaSuccess;
  return run_while(*event->pending_on, [&] { return event->pending_on != nullptr; });
}

/// Counts events, not time.
cudaError_t cudaEventElapsedTime(float* time, cudaEvent_t start, cudaEvent_t end) {
  return give(time, end->time - start->time);
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode) {
  ++Runtime()->captures;
  return give(&stream->capture, new CUgraph_st);
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  --Runtime()->captures;
  return give(graph, std::exchange(stream->capture, nullptr));
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  return give(status, stream_of(stream).capture == nullptr ? cudaStreamCaptureStatusNone
                                                           : cudaStreamCaptureStatusActive);
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* ready, cudaGraph_t graph,
                                 unsigned long long) {  // NOLINT(google-runtime-int)
  return give(ready, reinterpret_cast<cudaGraphExec_t>(new CUgraph_st(*graph)));
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t ready, cudaStream_t stream) {
  for (const Task& task : reinterpret_cast<cudaGraph_t>(ready)->tasks) enqueue(stream, task);
  return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  delete graph;
  return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t ready) {
  return cudaGraphDestroy(reinterpret_cast<cudaGraph_t>(ready));
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming,bugprone-reserved-identifier,performance-no-int-to-ptr,readability-inconsistent-declaration-parameter-name)
