// Which devices get a context, against a stand-in for CUDA with two GPUs. As in CUDA, selecting a device makes its
// context, and so does any other work in a thread that has none.

#define DOCTEST_CONFIG_IMPLEMENT_WITH_MAIN
#include <doctest/doctest.h>

#include <backend/cudnn/device/fence.hpp>
#include <string_view>
#include <thread>

namespace {

bool has_context[2];
thread_local bool is_bound = false;
thread_local int selected = 0;
/// CUDA's documents don't say whether a thread that loses its context keeps its device.
bool keeps_selection = false;

cudaError_t work() {
  is_bound = has_context[selected] = true;
  return cudaSuccess;
}

int get_current(CUctx_st** context) {
  *context = is_bound ? reinterpret_cast<CUctx_st*>(&has_context[selected]) : nullptr;
  return 0;
}

int set_current(CUctx_st* context) {
  REQUIRE(context == nullptr);
  is_bound = false;
  if (!keeps_selection) selected = 0;
  return 0;
}

int get_state(int device, unsigned* /*flags*/, int* is_active) {
  *is_active = has_context[device] ? 1 : 0;
  return 0;
}

}  // namespace

cudaError_t cudaGetDriverEntryPointByVersion(const char* symbol, void** found, unsigned /*version*/,
                                             unsigned long long /*flags*/,
                                             cudaDriverEntryPointQueryResult* /*result*/) {
  const std::string_view name = symbol;
  *found = name == "cuCtxGetCurrent"   ? reinterpret_cast<void*>(&get_current)
           : name == "cuCtxSetCurrent" ? reinterpret_cast<void*>(&set_current)
                                       : reinterpret_cast<void*>(&get_state);
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) { return *count = 2, cudaSuccess; }
cudaError_t cudaGetDevice(int* device) { return *device = selected, cudaSuccess; }
cudaError_t cudaSetDevice(int device) { return selected = device, work(); }
cudaError_t cudaGetLastError() { return cudaSuccess; }
const char* cudaGetErrorName(cudaError_t /*status*/) { return ""; }
const char* cudaGetErrorString(cudaError_t /*status*/) { return ""; }
cudaError_t cudaMalloc(void** data, size_t /*bytes*/) { return *data = &has_context, work(); }
cudaError_t cudaFree(void* /*data*/) { return work(); }
cudaError_t cudaFreeHost(void* /*data*/) { return work(); }
cudaError_t cudaMemGetInfo(size_t* /*free*/, size_t* /*total*/) { return work(); }
cudaError_t cudaMemsetAsync(void* /*data*/, int /*byte*/, size_t /*bytes*/, cudaStream_t /*stream*/) { return work(); }
cudaError_t cudaMemcpyAsync(void* /*target*/, const void* /*source*/, size_t /*bytes*/, cudaMemcpyKind /*kind*/,
                            cudaStream_t /*stream*/) {
  return work();
}
cudaError_t cudaDeviceSynchronize() { return work(); }
cudaError_t cudaStreamSynchronize(cudaStream_t /*stream*/) { return work(); }
cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned /*flags*/) {
  return *event = reinterpret_cast<cudaEvent_t>(&has_context), work();
}
cudaError_t cudaEventSynchronize(cudaEvent_t /*event*/) { return work(); }
cudaError_t cudaEventDestroy(cudaEvent_t /*event*/) { return work(); }

namespace {

using namespace tenon;
using namespace tenon::detail;

location locate(backend::cudnn_t tag) { return locator<backend::cudnn_t>::find(tag); }

shared<block> written_on_device_1() {
  const location where = locate(backend::cudnn.device(1));
  shared<block> made = new block(4, where);
  where.space->clear(made->data, made->bytes, where);
  const gpu::device_scope scope(where.device);
  made->writer = new gpu::stream_fence;
  return made;
}

void in_new_thread(const auto& action) { std::thread(action).join(); }

}  // namespace

TEST_CASE("work on device 1 leaves device 0 without a context, whichever thread waits for it and frees it") {
  for (const bool keeps : {false, true}) {
    keeps_selection = keeps;
    has_context[0] = has_context[1] = false;
    shared<block> memory;
    in_new_thread([&] {
      memory = written_on_device_1();
      CHECK(locate(backend::cudnn).device == 0);
    });
    in_new_thread([&] { memory->settle(); });
    in_new_thread([&] { memory = {}; });
    CHECK_FALSE(has_context[0]);
    CHECK(has_context[1]);
  }
}

TEST_CASE("the user's own choice of device stands") {
  has_context[0] = has_context[1] = false;
  in_new_thread([] {
    written_on_device_1();
    for (const int device : {1, 0}) {
      cudaSetDevice(device);
      written_on_device_1();
      CHECK((is_bound && selected == device));
      CHECK(locate(backend::cudnn).device == device);
    }
  });
}
