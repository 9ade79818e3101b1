// Layers as llama.cpp builds them, on the caller's buffers, and one CPU back end that runs them
// all.

#include <ggml-alloc.h>
#include <ggml-backend.h>
#include <ggml-cpu.h>
#include <math.h>
#include <stdlib.h>

typedef struct ggml_tensor Tensor;

typedef struct {
  struct ggml_context* context;
  struct ggml_cgraph* nodes;
  ggml_backend_buffer_t packed;
} Graph;

enum { kMostTensors = 16 };

static ggml_backend_t backend;

void start_backend(int threads) {
  struct ggml_threadpool_params pool = ggml_threadpool_params_default(threads);
  backend = ggml_backend_cpu_init();
  ggml_backend_cpu_set_n_threads(backend, threads);
  ggml_backend_cpu_set_threadpool(backend, ggml_threadpool_new(&pool));
}

static Graph* new_graph(void) {
  const size_t bytes =
      kMostTensors * ggml_tensor_overhead() + ggml_graph_overhead_custom(kMostTensors, false);
  Graph* graph = calloc(1, sizeof *graph);
  graph->context = ggml_init((struct ggml_init_params){.mem_size = bytes, .no_alloc = true});
  graph->nodes = ggml_new_graph_custom(graph->context, kMostTensors, false);
  return graph;
}

void free_graph(Graph* graph) {
  ggml_backend_buffer_free(graph->packed);
  ggml_free(graph->context);
  free(graph);
}

int run_graph(Graph* graph) { return ggml_backend_graph_compute(backend, graph->nodes); }

static Tensor* at(void* data, Tensor* tensor) {
  tensor->data = data;
  return tensor;
}

// Moves the product's weight to the first extra buffer type that takes it, as llama.cpp's loader
// does. Such a type keeps the weight in a layout of its own.
static bool repack(Graph* graph, Tensor* product) {
  Tensor* weight = product->src[0];
  ggml_backend_dev_t device = ggml_backend_get_device(backend);
  ggml_backend_dev_get_extra_bufts_t extra_types = ggml_backend_reg_get_proc_address(
      ggml_backend_dev_backend_reg(device), "ggml_backend_dev_get_extra_bufts");
  for (ggml_backend_buffer_type_t* type = extra_types(device); *type; ++type) {
    weight->buffer = ggml_backend_buft_alloc_buffer(*type, 0);
    const bool taken = ggml_backend_dev_supports_op(device, product);
    ggml_backend_buffer_free(weight->buffer);
    weight->buffer = NULL;
    if (!taken) continue;
    const void* plain = weight->data;
    weight->data = NULL;
    graph->packed =
        ggml_backend_buft_alloc_buffer(*type, ggml_backend_buft_get_alloc_size(*type, weight));
    ggml_backend_tensor_alloc(graph->packed, weight, ggml_backend_buffer_get_base(graph->packed));
    ggml_backend_tensor_set(weight, plain, 0, ggml_nbytes(weight));
    return true;
  }
  return false;
}

// Null if it is to repack, and ggml has no other layout for this weight on this CPU.
Graph* linear(void* x, void* weight, float* y, int x_type, int weight_type, int m, int n, int k,
              int repacked) {
  Graph* graph = new_graph();
  struct ggml_context* c = graph->context;
  Tensor* product = ggml_mul_mat(c, at(weight, ggml_new_tensor_2d(c, weight_type, k, n)),
                                 at(x, ggml_new_tensor_2d(c, x_type, k, m)));
  if (repacked && !repack(graph, product)) {
    free_graph(graph);
    return NULL;
  }
  ggml_build_forward_expand(graph->nodes, at(y, product));
  return graph;
}

Graph* flash_attention(float* q, void* key, void* value, float* y, int type, int b, int h, int g,
                       int t, int d) {
  Graph* graph = new_graph();
  struct ggml_context* c = graph->context;
  Tensor* mixed = ggml_flash_attn_ext(
      c, at(q, ggml_new_tensor_4d(c, GGML_TYPE_F32, d, 1, h * g, b)),
      at(key, ggml_new_tensor_4d(c, type, d, t, h, b)),
      at(value, ggml_new_tensor_4d(c, type, d, t, h, b)), NULL, 1 / sqrtf(d), 0, 0);
  ggml_build_forward_expand(graph->nodes, at(y, mixed));
  return graph;
}

// The values are transposed, as in llama.cpp's cache. A matrix of queries has `rows` of them: 1 as
// in llama.cpp, or all g of a key head.
Graph* plain_attention(float* q, void* key, void* value, float* y, float* scores, int type, int b,
                       int h, int g, int t, int d, int rows) {
  Graph* graph = new_graph();
  struct ggml_context* c = graph->context;
  Tensor* queries = at(q, ggml_new_tensor_4d(c, GGML_TYPE_F32, d, rows, h * g / rows, b));
  Tensor* keys = at(key, ggml_new_tensor_4d(c, type, d, t, h, b));
  Tensor* values = at(value, ggml_new_tensor_4d(c, type, t, d, h, b));
  Tensor* products = at(scores, ggml_mul_mat(c, keys, queries));
  Tensor* weights = at(scores, ggml_soft_max_ext(c, products, NULL, 1 / sqrtf(d), 0));
  ggml_build_forward_expand(graph->nodes, at(y, ggml_mul_mat(c, values, weights)));
  return graph;
}
