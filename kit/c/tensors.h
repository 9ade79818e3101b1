/* Contiguous tensors on the host: making inputs, and comparing outputs. */
#ifndef KIT_TENSORS_H
#define KIT_TENSORS_H

#include <dlpack/dlpack.h>
#include <stddef.h>

/* From a text such as "bf16:512x4096". It has no data yet. */
DLTensor parse_tensor(const char* text);

size_t tensor_bytes(const DLTensor* tensor);

/* Floats lie between -1 and 3, so that sums stay away from 0. Integers lie in [0, positions). */
void fill_randomly(const DLTensor* tensor, int64_t positions);

/* Ends the program at the first element of `found` that is further from `expected`'s than two
 * right kernels can be. `what` starts the message. */
void require_close(const char* what, const void* found, const DLTensor* expected);

#endif
