/* Runs the kernels of a bundle, with no compiler. See docs/deploy.md.
 *
 * Every function may be called from any thread. A struct that the caller fills starts with its own
 * size, and one that the library fills is reached only through a pointer, so both can grow. */
#ifndef WARPFOLD_RUNTIME_H
#define WARPFOLD_RUNTIME_H

/* NOLINTBEGIN: this is C. */
#include <dlpack/dlpack.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Enough for any tensor, and needed of scratch memory. In bytes. */
#define WARPFOLD_ALIGNMENT 64
#define WARPFOLD_ALL_AXES (-1)

typedef enum warpfold_status {
  WARPFOLD_OK = 0,
  WARPFOLD_BAD_ARGUMENT = 1, /* Such as tensors that fit neither the operator nor the plan. */
  WARPFOLD_BAD_BUNDLE = 2,   /* The file is missing, damaged, too new, or not a bundle. */
  WARPFOLD_NO_KERNEL = 3,    /* The bundle has nothing for this operator, device or problem. */
  WARPFOLD_DEVICE_ERROR = 4, /* The driver is missing, or it refused. */
  WARPFOLD_INTERNAL_ERROR = 5
} warpfold_status;

/* Why this thread's last failed call failed. It lasts until the thread's next failure. */
const char* warpfold_last_error(void);

/* Bundles */

typedef struct warpfold_bundle warpfold_bundle;

warpfold_status warpfold_open(const char* path, warpfold_bundle** bundle);
/* Its operators end with it. Its plans last until they are released. Keep it open while its
 * kernels are queued or in a graph. Null is allowed. */
void warpfold_close(warpfold_bundle* bundle);

typedef struct warpfold_tensor_info {
  const char* name;
  int output;
  int optional;
} warpfold_tensor_info;

typedef struct warpfold_scalar_info {
  const char* name;
  double value; /* The default. */
  int integer;  /* If so, its value must be whole. */
} warpfold_scalar_info;

/* It belongs to its bundle: pass on the pointer, never a copy of the struct. */
typedef struct warpfold_operator {
  const char* name;
  size_t tensor_count;
  const warpfold_tensor_info* const* tensors; /* Inputs, then outputs. */
  size_t scalar_count;
  const warpfold_scalar_info* const* scalars;
} warpfold_operator;

/* In order of name. Null past the last. */
const warpfold_operator* warpfold_operator_at(const warpfold_bundle* bundle, size_t position);
warpfold_status warpfold_find_operator(const warpfold_bundle* bundle, const char* name,
                                       const warpfold_operator** op);

/* Plans */

typedef enum warpfold_match {
  WARPFOLD_EXACT = 0,   /* Tuned for this problem on this device model. */
  WARPFOLD_NEAREST = 1, /* Tuned for other sizes, or on another model. */
  WARPFOLD_DEFAULT = 2  /* Not tuned. */
} warpfold_match;

/* A kernel, loaded for one problem. Pass on the pointer, never a copy of the struct. */
typedef struct warpfold_plan {
  warpfold_match match;
  int batch_invariant;
  const char* config; /* "reduce=warp,vector=4,..."; empty if there is nothing to launch. */
  const char* label;  /* The problem that the kernel was tuned on. */
  const char* device; /* The model that it was made for. */
  double time_us;     /* 0 unless measured for this very problem on this very model. */
  size_t scratch_bytes;
  size_t tensor_count;
  /* The device, type, shape and strides that each tensor must have; `data` is null. An optional
   * input that was left out has a null pointer here. */
  const DLTensor* const* tensors;
  /* For each scalar, whether a launch must give it, as it was tuned with another value than its
   * default. Null if none was. */
  const int* required_scalars;
} warpfold_plan;

typedef struct warpfold_dim {
  const char* name;
  int64_t size;
} warpfold_dim;

/* Zero in every field but `size` asks for the defaults. */
typedef struct warpfold_prepare_options {
  size_t size;              /* sizeof(warpfold_prepare_options) */
  const int64_t* axes;      /* The axes of the first input to reduce. Negative ones count back. */
  int axis_count;           /* 0 for the last axis, or WARPFOLD_ALL_AXES. */
  const warpfold_dim* dims; /* Sizes that no shape gives, such as g = 32 for group_norm. */
  size_t dim_count;
} warpfold_prepare_options;

/* Chooses a kernel and loads it, on a GPU into the thread's context if that is of the tensors'
 * device, and else into the device's primary one. It reads no element. An OpenCL tensor has a
 * cl_mem as its `data`, and its `device_id` counts among the devices of that buffer's context.
 *
 * `tensors` are in the operator's order. A null pointer, or the end of the list, leaves out an
 * optional input or an output. An output that is left out is taken to be contiguous and aligned to
 * WARPFOLD_ALIGNMENT, and the plan's `tensors` give the shape and type to allocate. Types are
 * f16, bf16, f32, f64, f8e4m3 (code 10), f8e5m2 (code 12), i8, u8, i32, i64 and bool (code 6, or
 * uint8 for a tensor that is declared bool).
 * `options` may be null.
 *
 * A problem that was seen lately costs a hash table lookup and no allocation. */
warpfold_status warpfold_prepare(const warpfold_operator* op, const DLTensor* const* tensors,
                                 size_t tensor_count, const warpfold_prepare_options* options,
                                 const warpfold_plan** plan);
/* Once for each warpfold_prepare. Null is allowed. */
void warpfold_release(const warpfold_plan* plan);

/* Whether the output may be the input itself. Both are positions among the tensors. */
int warpfold_may_alias(const warpfold_plan* plan, size_t output, size_t input);

/* Launches */

/* Calls body(work, begin, end) on parts that together cover [0, count) once, on any threads, and
 * returns when all are done. */
typedef void (*warpfold_parallel_for)(void* pool, int64_t count,
                                      void (*body)(void* work, int64_t begin, int64_t end),
                                      void* work);

/* Zero in every field but `size` asks for the defaults. */
typedef struct warpfold_launch_options {
  size_t size;           /* sizeof(warpfold_launch_options) */
  const double* scalars; /* In the operator's order. Those past the count have their defaults. */
  size_t scalar_count;
  void* scratch; /* On the tensors' device. Launches that may overlap in time need one each. */
  size_t scratch_bytes;
  void* stream;                       /* A CUstream, hipStream_t or cl_command_queue. */
  warpfold_parallel_for parallel_for; /* For the CPU, in place of TBB. */
  void* pool;                         /* Its first argument. */
} warpfold_launch_options;

/* Checks that the tensors fit the plan, and runs it. On a GPU it only queues work, so a graph can
 * capture it. On the CPU it returns when the outputs are written. It allocates nothing,
 * though TBB may for its tasks.
 *
 * On the CPU, an index out of range that the operator would follow, or offsets that do not rise
 * from 0 to their extent, give WARPFOLD_BAD_ARGUMENT, and nothing is written. On a GPU, the outputs
 * that they affect are NaN. */
warpfold_status warpfold_launch(const warpfold_plan* plan, const DLTensor* const* tensors,
                                size_t tensor_count, const warpfold_launch_options* options);

#ifdef __cplusplus
}
#endif
/* NOLINTEND */

#endif
