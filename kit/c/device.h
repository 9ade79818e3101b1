/* What run_bundle needs of a device. Every failure ends the program. */
#ifndef KIT_DEVICE_H
#define KIT_DEVICE_H

#include <stddef.h>
#include <warpfold/runtime.h>

enum { MOST_TENSORS = 8 };

/* A plan with its arguments. */
typedef struct {
  const warpfold_plan* plan;
  size_t count;
  DLTensor tensors[MOST_TENSORS];
  warpfold_launch_options options;
} Call;

/* Memory that is passed through the cache, to push all else out. */
typedef struct {
  void* data;
  size_t bytes;
} Flush;

/* On a GPU all work goes to `stream`, and only `download` and `time_us` wait for it. */
typedef struct {
  DLDevice where;
  void* stream;
  void* (*allocate)(size_t bytes);
  void (*upload)(void* to, const void* from, size_t bytes);
  void (*download)(void* to, const void* from, size_t bytes);
  void (*fill)(void* to, unsigned char value, size_t bytes);
  void* (*capture)(const Call* call); /* Null on a device without graphs. */
  void (*replay)(void* graph);
  /* Of one launch, with a flush before each unless `flush` is null. */
  double (*time_us)(const Call* call, const Flush* flush);
} Device;

Device open_host(void);
Device open_cuda(int ordinal);

[[noreturn, gnu::format(printf, 1, 2)]] void fail(const char* format, ...);
void require_ok(warpfold_status status);
void launch(const Call* call);
double median(double* values, size_t count);

#endif
