/* An NVIDIA GPU, through the driver alone. It shares no code with warpfold's own timer, which it
 * is there to check. */
#include <dlfcn.h>

#include "device.h"

enum { LAUNCHES = 64, SAMPLES = 5 };
enum { STREAM_NON_BLOCKING = 1, CAPTURE_MODE_GLOBAL = 0 };

enum { COPY_THREADS = 256, COPY_BLOCK_BYTES = 16 * COPY_THREADS };

/* The flush is a kernel, since a graph may take longer to pass between a memset and a kernel than
 * between two kernels. Each thread copies 16 bytes. */
static const char copy_ptx[] =
    ".version 6.0\n"
    ".target sm_70\n"
    ".address_size 64\n"
    ".visible .entry copy(.param .u64 from, .param .u64 to) {\n"
    "  .reg .b32 %r<4>;\n"
    "  .reg .b64 %d<4>;\n"
    "  mov.u32 %r0, %ctaid.x;\n"
    "  mov.u32 %r1, %ntid.x;\n"
    "  mov.u32 %r2, %tid.x;\n"
    "  mad.lo.u32 %r3, %r0, %r1, %r2;\n"
    "  ld.param.u64 %d0, [from];\n"
    "  ld.param.u64 %d1, [to];\n"
    "  mad.wide.u32 %d0, %r3, 16, %d0;\n"
    "  mad.wide.u32 %d1, %r3, 16, %d1;\n"
    "  ld.v2.u64 {%d2, %d3}, [%d0];\n"
    "  st.v2.u64 [%d1], {%d2, %d3};\n"
    "  ret;\n"
    "}\n";

typedef struct {
  unsigned grid[3], block[3], shared_bytes;
  void* stream;
  void* attributes;
  unsigned attribute_count;
} LaunchConfig;

/* A handle or a device address is a void* here, and an enumeration an int. */
typedef int cuGetErrorName(int code, const char** name);
typedef int cuInit(unsigned flags);
typedef int cuDeviceGet(int* device, int ordinal);
typedef int cuDevicePrimaryCtxRetain(void** context, int device);
typedef int cuCtxPushCurrent_v2(void* context);
typedef int cuMemAlloc_v2(void** address, size_t bytes);
typedef int cuMemcpyHtoDAsync_v2(void* to, const void* from, size_t bytes, void* stream);
typedef int cuMemcpyDtoHAsync_v2(void* to, const void* from, size_t bytes, void* stream);
typedef int cuMemsetD8Async(void* to, unsigned char value, size_t bytes, void* stream);
typedef int cuModuleLoadDataEx(void** module, const void* image, unsigned count, int* options,
                               void** values);
typedef int cuModuleGetFunction(void** function, void* module, const char* name);
typedef int cuLaunchKernelEx(const LaunchConfig* config, void* function, void** parameters,
                             void** extra);
typedef int cuStreamCreate(void** stream, unsigned flags);
typedef int cuStreamSynchronize(void* stream);
typedef int cuStreamBeginCapture_v2(void* stream, int mode);
typedef int cuStreamEndCapture(void* stream, void** graph);
typedef int cuGraphInstantiateWithFlags(void** executable, void* graph, unsigned long long flags);
typedef int cuGraphLaunch(void* executable, void* stream);
typedef int cuEventCreate(void** event, unsigned flags);
typedef int cuEventRecord(void* event, void* stream);
typedef int cuEventElapsedTime(float* milliseconds, void* start, void* end);

static void* driver;
static void* stream;
static void* copy_kernel;

static void* find(const char* name) {
  void* function = dlsym(driver, name);
  if (function == NULL) fail("the NVIDIA driver has no %s", name);
  return function;
}

static void require_success(const char* call, int code) {
  if (code == 0) return;
  const char* name = NULL;
  ((cuGetErrorName*)find("cuGetErrorName"))(code, &name);
  fail("%s: %s (%d)", call, name != NULL ? name : "an unknown error", code);
}

#define CALL(name, ...) require_success(#name, ((name*)find(#name))(__VA_ARGS__))

static void* allocate(size_t bytes) {
  void* address = NULL;
  CALL(cuMemAlloc_v2, &address, bytes > 0 ? bytes : 1);
  return address;
}

static void upload(void* to, const void* from, size_t bytes) {
  CALL(cuMemcpyHtoDAsync_v2, to, from, bytes, stream);
}

static void download(void* to, const void* from, size_t bytes) {
  CALL(cuMemcpyDtoHAsync_v2, to, from, bytes, stream);
  CALL(cuStreamSynchronize, stream);
}

static void fill(void* to, unsigned char value, size_t bytes) {
  CALL(cuMemsetD8Async, to, value, bytes, stream);
}

/* Copies one half of the memory onto the other. */
static void launch_flush(const Flush* flush) {
  const size_t blocks = flush->bytes / 2 / COPY_BLOCK_BYTES;
  void* from = flush->data;
  void* to = (char*)from + blocks * COPY_BLOCK_BYTES;
  void* parameters[] = {&from, &to, NULL};
  const LaunchConfig config = {
      .grid = {(unsigned)blocks, 1, 1}, .block = {COPY_THREADS, 1, 1}, .stream = stream};
  CALL(cuLaunchKernelEx, &config, copy_kernel, parameters, NULL);
}

/* A graph of `count` times the flush and the call. Either may be null. */
static void* capture_many(const Call* call, const Flush* flush, int count) {
  void* graph = NULL;
  void* executable = NULL;
  CALL(cuStreamBeginCapture_v2, stream, CAPTURE_MODE_GLOBAL);
  for (int i = 0; i < count; ++i) {
    if (flush != NULL) launch_flush(flush);
    if (call != NULL) launch(call);
  }
  CALL(cuStreamEndCapture, stream, &graph);
  CALL(cuGraphInstantiateWithFlags, &executable, graph, 0);
  return executable;
}

static void* capture(const Call* call) { return capture_many(call, NULL, 1); }
static void replay(void* graph) { CALL(cuGraphLaunch, graph, stream); }

static double time_replays_us(void* graph) {
  void* events[SAMPLES + 1];
  for (int i = 0; i <= SAMPLES; ++i) CALL(cuEventCreate, &events[i], 0);
  replay(graph); /* With the next, it warms up and lets the host get ahead of the device. */
  for (int i = 0; i <= SAMPLES; ++i) {
    replay(graph);
    CALL(cuEventRecord, events[i], stream);
  }
  CALL(cuStreamSynchronize, stream);
  double times[SAMPLES];
  for (int i = 0; i < SAMPLES; ++i) {
    float milliseconds = 0;
    CALL(cuEventElapsedTime, &milliseconds, events[i], events[i + 1]);
    times[i] = 1e3 * milliseconds;
  }
  return median(times, SAMPLES);
}

/* The time of flushes and launches in turn, less that of the flushes alone. Events around each
 * launch would add microseconds of their own, and charge it for writing back the flush's lines. */
static double time_us(const Call* call, const Flush* flush) {
  double total = time_replays_us(capture_many(call, flush, LAUNCHES));
  if (flush != NULL) total -= time_replays_us(capture_many(NULL, flush, LAUNCHES));
  return total / LAUNCHES;
}

Device open_cuda(int ordinal) {
  driver = dlopen("libcuda.so.1", RTLD_NOW);
  if (driver == NULL) fail("%s", dlerror());
  int device = 0;
  void* context = NULL;
  CALL(cuInit, 0);
  CALL(cuDeviceGet, &device, ordinal);
  CALL(cuDevicePrimaryCtxRetain, &context, device);
  CALL(cuCtxPushCurrent_v2, context);
  void* module = NULL;
  CALL(cuModuleLoadDataEx, &module, copy_ptx, 0, NULL, NULL);
  CALL(cuModuleGetFunction, &copy_kernel, module, "copy");
  /* Nothing orders it with the default stream, so a launch that strays there shows. */
  CALL(cuStreamCreate, &stream, STREAM_NON_BLOCKING);
  return (Device){.where = {kDLCUDA, ordinal},
                  .stream = stream,
                  .allocate = allocate,
                  .upload = upload,
                  .download = download,
                  .fill = fill,
                  .capture = capture,
                  .replay = replay,
                  .time_us = time_us};
}
