/* Runs one problem from a bundle through the C API: on a stream of its own and as a captured graph.
 * Each result is held against that of a second bundle's kernel on the CPU. It then times the kernel
 * with and without a flush of the cache between launches, and prints a line of JSON. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "device.h"
#include "tensors.h"

static const char usage[] =
    "usage: run-bundle cpu|cuda:N BUNDLE CPU_BUNDLE FLUSH_BYTES OP AXIS|all TYPE:SHAPE...";

enum { POISON = 0xFF }; /* NaN in every floating-point type, and no position. */

typedef struct {
  const char* op;
  const char* axis;
  size_t input_count;
  DLTensor inputs[MOST_TENSORS]; /* On the host. */
} Problem;

static Device open_device(const char* name) {
  int ordinal = 0;
  if (strcmp(name, "cpu") == 0) return open_host();
  if (sscanf(name, "cuda:%d", &ordinal) != 1) fail("%s", usage);
  return open_cuda(ordinal);
}

/* Puts the inputs on the device, chooses a kernel, and allocates what that needs. */
static Call prepare(const warpfold_bundle* bundle, const Device* device, const Problem* problem) {
  const warpfold_operator* op = NULL;
  require_ok(warpfold_find_operator(bundle, problem->op, &op));
  if (op->tensor_count > MOST_TENSORS) fail("%s has too many tensors", op->name);

  Call call = {.count = op->tensor_count};
  const DLTensor* inputs[MOST_TENSORS];
  for (size_t i = 0; i < problem->input_count; ++i) {
    DLTensor* tensor = &call.tensors[i];
    *tensor = problem->inputs[i];
    inputs[i] = tensor;
    if (device->where.device_type == kDLCPU) continue;
    tensor->device = device->where;
    tensor->data = device->allocate(tensor_bytes(tensor));
    device->upload(tensor->data, problem->inputs[i].data, tensor_bytes(tensor));
  }
  const int64_t axis = atoll(problem->axis);
  const warpfold_prepare_options options = {
      .size = sizeof options,
      .axes = &axis,
      .axis_count = strcmp(problem->axis, "all") == 0 ? WARPFOLD_ALL_AXES : 1};
  require_ok(warpfold_prepare(op, inputs, problem->input_count, &options, &call.plan));

  for (size_t i = problem->input_count; i < call.count; ++i) {
    if (!op->tensors[i]->output) fail("%s needs its input %s", op->name, op->tensors[i]->name);
    call.tensors[i] = *call.plan->tensors[i];
    call.tensors[i].data = device->allocate(tensor_bytes(&call.tensors[i]));
  }
  call.options = (warpfold_launch_options){.size = sizeof call.options,
                                           .scratch = device->allocate(call.plan->scratch_bytes),
                                           .scratch_bytes = call.plan->scratch_bytes,
                                           .stream = device->stream};
  return call;
}

static void poison_outputs(const Device* device, const Call* call, size_t first_output) {
  for (size_t i = first_output; i < call->count; ++i) {
    device->fill(call->tensors[i].data, POISON, tensor_bytes(&call->tensors[i]));
  }
}

/* Runs the call directly, and then by its graph if the device has graphs. */
static void check_results(const Device* device, const Call* call, const Call* reference,
                          size_t first_output) {
  /* The capture is the first launch, since `prepare` must have loaded all that it needs. */
  void* graph = device->capture != NULL ? device->capture(call) : NULL;
  void* direct[MOST_TENSORS];
  poison_outputs(device, call, first_output);
  launch(call);
  for (size_t i = first_output; i < call->count; ++i) {
    const size_t bytes = tensor_bytes(&call->tensors[i]);
    direct[i] = open_host().allocate(bytes);
    device->download(direct[i], call->tensors[i].data, bytes);
    require_close(graph != NULL ? "on a side stream" : "on the CPU", direct[i],
                  &reference->tensors[i]);
  }
  if (graph == NULL) return;

  poison_outputs(device, call, first_output);
  device->replay(graph);
  for (size_t i = first_output; i < call->count; ++i) {
    const size_t bytes = tensor_bytes(&call->tensors[i]);
    void* replayed = reference->tensors[i].data; /* It has served. */
    device->download(replayed, call->tensors[i].data, bytes);
    if (memcmp(replayed, direct[i], bytes) != 0) fail("the graph gives other bits than the stream");
  }
}

int main(int argc, char** argv) {
  enum { DEVICE = 1, BUNDLE, CPU_BUNDLE, FLUSH_BYTES, OP, AXIS, INPUTS };
  if (argc <= INPUTS || argc > INPUTS + MOST_TENSORS) fail("%s", usage);
  const Device host = open_host();
  const Device device = open_device(argv[DEVICE]);

  Problem problem = {.op = argv[OP], .axis = argv[AXIS], .input_count = (size_t)(argc - INPUTS)};
  for (size_t i = 0; i < problem.input_count; ++i) {
    DLTensor* input = &problem.inputs[i];
    *input = parse_tensor(argv[INPUTS + i]);
    input->data = host.allocate(tensor_bytes(input));
    fill_randomly(input, problem.inputs[0].shape[problem.inputs[0].ndim - 1]);
  }

  warpfold_bundle* bundle = NULL;
  warpfold_bundle* cpu_bundle = NULL;
  require_ok(warpfold_open(argv[BUNDLE], &bundle));
  require_ok(warpfold_open(argv[CPU_BUNDLE], &cpu_bundle));
  const Call reference = prepare(cpu_bundle, &host, &problem);
  launch(&reference);
  const Call call = prepare(bundle, &device, &problem);
  check_results(&device, &call, &reference, problem.input_count);

  Flush flush = {.bytes = strtoull(argv[FLUSH_BYTES], NULL, 10)};
  flush.data = device.allocate(flush.bytes);
  const double flushed_us = device.time_us(&call, &flush);
  const double warm_us = device.time_us(&call, NULL);

  const char* matches[] = {"exact", "nearest", "default"};
  printf("{\"modes\": %s, \"match\": \"%s\", \"config\": \"%s\", ",
         device.capture != NULL ? "[\"side stream\", \"graph\"]" : "[\"direct\"]",
         matches[call.plan->match], call.plan->config);
  if (call.plan->time_us > 0) printf("\"logged_us\": %.3f, ", call.plan->time_us);
  printf("\"flushed_us\": %.3f, \"warm_us\": %.3f}\n", flushed_us, warm_us);

  warpfold_release(call.plan);
  warpfold_release(reference.plan);
  warpfold_close(bundle);
  warpfold_close(cpu_bundle);
  return 0;
}
