#include "tensors.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "device.h"

enum { MOST_AXES = 8, MEAN_SAMPLES = 4096 };

typedef enum { F16, BF16, F32, I64, TYPE_COUNT } Type;

static const struct {
  const char* prefix;
  DLDataType dtype;
  double tolerance; /* Relative; for the halves, two steps of the result's rounding. */
  double least;     /* The step between subnormal numbers, where that can matter. */
} types[TYPE_COUNT] = {
    [F16] = {"f16:", {kDLFloat, 16, 1}, 0x1p-9, 0x1p-24},
    [BF16] = {"bf16:", {kDLBfloat, 16, 1}, 0x1p-6, 0},
    [F32] = {"f32:", {kDLFloat, 32, 1}, 1e-4, 0},
    [I64] = {"i64:", {kDLInt, 64, 1}, 0, 0},
};

static Type type_of(const DLTensor* tensor) {
  for (Type type = 0; type < TYPE_COUNT; ++type) {
    if (memcmp(&types[type].dtype, &tensor->dtype, sizeof tensor->dtype) == 0) return type;
  }
  fail("a tensor's type is none of f16, bf16, f32 and i64");
}

static size_t element_count(const DLTensor* tensor) {
  size_t count = 1;
  for (int axis = 0; axis < tensor->ndim; ++axis) count *= (size_t)tensor->shape[axis];
  return count;
}

size_t tensor_bytes(const DLTensor* tensor) {
  return element_count(tensor) * tensor->dtype.bits / 8;
}

DLTensor parse_tensor(const char* text) {
  for (Type type = 0; type < TYPE_COUNT; ++type) {
    const size_t length = strlen(types[type].prefix);
    if (strncmp(text, types[type].prefix, length) != 0) continue;
    DLTensor tensor = {.device = {kDLCPU, 0},
                       .dtype = types[type].dtype,
                       .shape = calloc(MOST_AXES, sizeof(int64_t))};
    for (const char* rest = text + length; tensor.ndim < MOST_AXES;) {
      char* end = NULL;
      if ((tensor.shape[tensor.ndim++] = strtoll(rest, &end, 10)) < 1) break;
      if (*end == '\0') return tensor;
      if (*end != 'x') break;
      rest = end + 1;
    }
  }
  fail("'%s' is not a tensor such as bf16:512x4096", text);
}

typedef union {
  float value;
  uint32_t bits;
} Float;

static double element(Type type, const void* data, size_t i) {
  switch (type) {
    case F16: return ((const _Float16*)data)[i];
    case BF16: return (Float){.bits = (uint32_t)((const uint16_t*)data)[i] << 16}.value;
    case F32: return ((const float*)data)[i];
    default: return (double)((const int64_t*)data)[i];
  }
}

void fill_randomly(const DLTensor* tensor, int64_t positions) {
  static uint64_t seed = 1; /* It runs on, so that no two tensors are alike. */
  const Type type = type_of(tensor);
  const size_t count = element_count(tensor);
  void* data = tensor->data;
  uint64_t state = seed;
  for (size_t i = 0; i < count; ++i) {
    state = state * 6364136223846793005U + 1442695040888963407U; /* Knuth's MMIX generator. */
    const int32_t draw = (int32_t)(state >> 40);
    const Float number = {.value = (float)draw * 0x1p-22F - 1};
    switch (type) {
      case F16: ((_Float16*)data)[i] = (_Float16)number.value; break;
      case BF16: ((uint16_t*)data)[i] = (uint16_t)(number.bits >> 16); break;
      case F32: ((float*)data)[i] = number.value; break;
      default: ((int64_t*)data)[i] = draw % positions;
    }
  }
  seed = state;
}

void require_close(const char* what, const void* found, const DLTensor* expected) {
  const Type type = type_of(expected);
  const size_t count = element_count(expected);
  /* An element that cancels to nearly 0 still carries the errors of a typical one. */
  const size_t samples = count < MEAN_SAMPLES ? count : MEAN_SAMPLES;
  double typical = 0;
  for (size_t i = 0; i < samples; ++i) {
    typical += fabs(element(type, expected->data, i)) / (double)samples;
  }
  for (size_t i = 0; i < count; ++i) {
    const double value = element(type, found, i);
    const double truth = element(type, expected->data, i);
    if (fabs(value - truth) <= types[type].tolerance * (fabs(truth) + typical) + types[type].least)
      continue;
    fail("%s: element %zu is %g, and should be %g", what, i, value, truth);
  }
}
