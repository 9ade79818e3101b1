#include <stdint.h>
#include <string.h>

// As the other devices' `scale`, with four elements to a block.
void scale(const uint64_t* slots, int64_t first_block, int64_t end_block) {
  float* out = (float*)slots[0];
  const float* in = (const float*)slots[2];
  const int32_t count = (int32_t)slots[1];
  float factor = 0;
  double shift = 0;
  memcpy(&factor, &slots[3], sizeof factor);
  memcpy(&shift, &slots[5], sizeof shift);
  for (int64_t i = 4 * first_block; i < 4 * end_block && i < count; ++i) {
    out[i] = in[i] * factor + (float)((int64_t)slots[4] >> 32) + (float)shift;
  }
}

// Tells one build of this file from another.
void factor(const uint64_t* slots, int64_t first_block, int64_t end_block) {
  for (int64_t i = first_block; i < end_block; ++i) ((float*)slots[0])[i] = FACTOR;
}
