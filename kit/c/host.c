/* The CPU. One thread flushes, so the other cores keep their private caches. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

#include "device.h"

enum { SAMPLES = 15, HUGE_PAGE = 2 << 20 };

/* With small pages, the faults of a large tensor take seconds in a virtual machine. */
static void* allocate(size_t bytes) {
  const size_t rounded = (bytes / HUGE_PAGE + 1) * HUGE_PAGE;
  void* memory = aligned_alloc(HUGE_PAGE, rounded);
  if (memory == NULL) fail("the host cannot allocate %zu bytes", bytes);
  madvise(memory, rounded, MADV_HUGEPAGE);
  return memory;
}

static void copy(void* to, const void* from, size_t bytes) { memcpy(to, from, bytes); }
static void fill(void* to, unsigned char value, size_t bytes) { memset(to, value, bytes); }

static double now_us(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return 1e6 * (double)time.tv_sec + 1e-3 * (double)time.tv_nsec;
}

/* A large memset would bypass the cache, so each line is read and written. */
static void touch(const Flush* flush) {
  volatile unsigned char* data = flush->data;
  for (size_t i = 0; i < flush->bytes; i += 64) data[i] = data[i] + 1;
}

static double time_us(const Call* call, const Flush* flush) {
  double times[SAMPLES];
  for (int i = 0; i < SAMPLES; ++i) {
    if (flush != NULL) touch(flush);
    const double start = now_us();
    launch(call);
    times[i] = now_us() - start;
  }
  return median(times, SAMPLES);
}

Device open_host(void) {
  return (Device){.where = {kDLCPU, 0},
                  .allocate = allocate,
                  .upload = copy,
                  .download = copy,
                  .fill = fill,
                  .time_us = time_us};
}
