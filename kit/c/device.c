#include "device.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

void fail(const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  vfprintf(stderr, format, arguments);
  va_end(arguments);
  fputc('\n', stderr);
  exit(1);
}

void require_ok(warpfold_status status) {
  if (status != WARPFOLD_OK) fail("%s", warpfold_last_error());
}

void launch(const Call* call) {
  const DLTensor* tensors[MOST_TENSORS];
  for (size_t i = 0; i < call->count; ++i) tensors[i] = &call->tensors[i];
  require_ok(warpfold_launch(call->plan, tensors, call->count, &call->options));
}

static int compare(const void* left, const void* right) {
  const double difference = *(const double*)left - *(const double*)right;
  return (difference > 0) - (difference < 0);
}

double median(double* values, size_t count) {
  qsort(values, count, sizeof *values, compare);
  return values[count / 2];
}
