#include "backends/source/dialect.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

namespace warpfold::source {
namespace {

// OpenCL C has no overloading, so there is a helper for each type. One that the dialect already
// defines is kept.
void add_arithmetic_helpers(Dialect& dialect, std::string_view qualifiers) {
  const auto add = [&](std::string_view stem, DType type, std::string_view body) {
    const std::string use = fmt::format("{}_{}(", stem, name(type));
    if (std::ranges::count(dialect.helpers, use, &Helper::use) > 0) return;
    dialect.helpers.push_back({use, fmt::format("{0} {1} {2}{1} a, {1} b) {{\n  return {3};\n}}\n",
                                                qualifiers, dialect.element(type), use, body)});
  };
  for (const DType type : {DType::f32, DType::f64}) {
    add("min_nan", type, "a < b || a != a ? a : b");
    add("max_nan", type, "a > b || a != a ? a : b");
  }
  for (const DType type : {DType::i32, DType::i64}) {
    for (const auto& [stem, sign] :
         {std::pair("wrapping_add", '+'), {"wrapping_subtract", '-'}, {"wrapping_multiply", '*'}}) {
      add(stem, type,
          fmt::format("({0})((unsigned {0})a {1} (unsigned {0})b)", dialect.element(type), sign));
    }
  }
}

// A helper that wraps one PTX instruction. Under Clang it uses `builtin` instead, so that the IR
// has no inline assembly and the emulator can run it.
Helper instruction(std::string_view result, std::string_view function, std::string_view parameters,
                   std::string_view builtin, std::string_view ptx, int least_arch = 0) {
  return {fmt::format("{}(", function),
          fmt::format(R"(static __device__ __forceinline__ {0} {1}({2}) {{
#if {5}defined(__clang__) && defined(__CUDA__)
  return {3};
#else
  {0} result;
  asm({4});
  return result;
#endif
}}
)",
                      result, function, parameters, builtin, ptx,
                      least_arch > 0 ? fmt::format("__CUDA_ARCH__ < {} || ", least_arch) : "")};
}

std::vector<Helper> cuda_helpers() {
  return {
      {"infinity_f32(", R"(static __device__ __forceinline__ float infinity_f32() {
  return __int_as_float(0x7f800000);
}
)"},
      {"not_a_number(", R"(static __device__ __forceinline__ float not_a_number() {
  return __int_as_float(0x7fc00000);
}
)"},
      {"Vec<", R"(template <typename T, int N>
struct alignas(sizeof(T) * N) Vec {
  T lane[N];
};
)"},
      {"Word<", R"(// The types that the cache hints take, by size.
template <int Bytes> struct Word;
template <> struct Word<1> { typedef unsigned char Type; };
template <> struct Word<2> { typedef unsigned short Type; };
template <> struct Word<4> { typedef unsigned Type; };
template <> struct Word<8> { typedef uint2 Type; };
template <> struct Word<16> { typedef uint4 Type; };
)"},
      {"load_once<", R"(template <typename T>
static __device__ __forceinline__ T load_once(const void* address) {
  const auto word = __ldcs((const typename Word<sizeof(T)>::Type*)address);
  T value;
  memcpy(&value, &word, sizeof value);
  return value;
}
)"},
      {"store_once<", R"(template <typename T>
static __device__ __forceinline__ void store_once(void* address, T value) {
  typename Word<sizeof(T)>::Type word;
  memcpy(&word, &value, sizeof value);
  __stcs((decltype(word)*)address, word);
}
)"},
      {"start_cluster(", R"(static __device__ __forceinline__ void start_cluster() {
  asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
  __cluster_barrier_arrive_relaxed();
}
)"},
      {"mbarrier_init(",
       R"(static __device__ __forceinline__ void mbarrier_init(void* at, int count) {
  asm volatile("mbarrier.init.b64 [%0], %1;" :: "l"(at), "r"(count) : "memory");
}
)"},
      {"mbarrier_expect(",
       R"(static __device__ __forceinline__ void mbarrier_expect(void* at, int bytes) {
  asm volatile("mbarrier.arrive.expect_tx.b64 _, [%0], %1;" :: "l"(at), "r"(bytes) : "memory");
}
)"},
      {"mbarrier_wait(",
       R"(static __device__ __forceinline__ void mbarrier_wait(void* at, int parity) {
  int done;
  do {
    asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.b64 p, [%1], %2; selp.b32 %0, 1, 0, p; }"
                 : "=r"(done) : "l"(at), "r"(parity) : "memory");
  } while (!done);
}
)"},
      {"store_async<",
       R"(// Both addresses stand for the same places in block `rank` of the cluster.
template <typename T>
static __device__ __forceinline__ void store_async(void* at, T value, void* mbarrier, int rank) {
  int words[4];
  memcpy(words, &value, sizeof value);
  at = __cluster_map_shared_rank(at, rank);
  mbarrier = __cluster_map_shared_rank(mbarrier, rank);
  if (sizeof value == 4) {
    asm volatile("st.async.weak.mbarrier::complete_tx::bytes.b32 [%0], %2, [%1];"
                 :: "l"(at), "l"(mbarrier), "r"(words[0]) : "memory");
  } else if (sizeof value == 8) {
    asm volatile("st.async.weak.mbarrier::complete_tx::bytes.v2.b32 [%0], {%2, %3}, [%1];"
                 :: "l"(at), "l"(mbarrier), "r"(words[0]), "r"(words[1]) : "memory");
  } else {
    asm volatile("st.async.weak.mbarrier::complete_tx::bytes.v4.b32 [%0], {%2, %3, %4, %5}, [%1];"
                 :: "l"(at), "l"(mbarrier), "r"(words[0]), "r"(words[1]), "r"(words[2]),
                    "r"(words[3]) : "memory");
  }
}
)"},
      instruction("float", "from_f16", "unsigned short bits", "__builtin_bit_cast(_Float16, bits)",
                  R"ptx("cvt.f32.f16 %0, %1;" : "=f"(result) : "h"(bits))ptx"),
      instruction("unsigned short", "to_f16", "float x",
                  "__builtin_bit_cast(unsigned short, (_Float16)x)",
                  R"ptx("cvt.rn.f16.f32 %0, %1;" : "=h"(result) : "f"(x))ptx"),
      instruction("unsigned short", "to_bf16", "float x",
                  "__builtin_bit_cast(unsigned short, (__bf16)x)",
                  R"ptx("cvt.rn.bf16.f32 %0, %1;" : "=h"(result) : "f"(x))ptx"),
      instruction("float", "fast_exp2", "float x", "__nvvm_ex2_approx_ftz_f(x)",
                  R"ptx("ex2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x))ptx"),
      instruction("float", "min_nan_f32", "float a, float b", "a < b || a != a ? a : b",
                  R"ptx("min.NaN.f32 %0, %1, %2;" : "=f"(result) : "f"(a), "f"(b))ptx", 800),
      instruction("float", "max_nan_f32", "float a, float b", "a > b || a != a ? a : b",
                  R"ptx("max.NaN.f32 %0, %1, %2;" : "=f"(result) : "f"(a), "f"(b))ptx", 800),
  };
}

Dialect make_cuda() {
  Dialect dialect{.language = "CUDA C",
                  .advice = "// It needs no header. Compile it without --use_fast_math.\n",
                  .elements = {"unsigned short", "unsigned short", "float", "double", "int",
                               "long long", "unsigned char", "signed char", "unsigned char",
                               "unsigned char", "unsigned char"},
                  .i64_suffix = "LL",
                  .infinity = "infinity_f32()",
                  .nan = "not_a_number()",
                  .vector_type = "Vec<{0}, {1}>",
                  .vector_value = "{0}{{{{{1}}}}}",
                  .vector_lane = "{0}.lane[{1}]",
                  .kernel = "extern \"C\" __global__ void __launch_bounds__({1}){2} {0}",
                  .cluster = " __cluster_dims__({0}, 1, 1)",
                  .unaliased = "__restrict__",
                  .static_shared = "__shared__ __align__(16) unsigned char {0}[{1}];",
                  .dynamic_shared = "extern __shared__ __align__(16) unsigned char {0}[];",
                  .thread_id = "(int)threadIdx.x",
                  .block_id = "(int)blockIdx.x",
                  .active_mask = "(long long)__activemask()",
                  .shuffles = {"__shfl_sync(0xffffffff, {0}, {1}, {2})",
                               "__shfl_up_sync(0xffffffff, {0}, {1}, {2})",
                               "__shfl_down_sync(0xffffffff, {0}, {1}, {2})",
                               "__shfl_xor_sync(0xffffffff, {0}, {1}, {2})"},
                  .barriers = {"__syncthreads()", "start_cluster()", "__cluster_barrier_arrive()",
                               "__cluster_barrier_wait()"},
                  .mbarriers = {"mbarrier_init({0}, {1})", "mbarrier_expect({0}, {1})",
                                "mbarrier_wait({0}, {1})"},
                  .async_store = "store_async<{0}>({1}, {2}, {3}, {4})",
                  .streaming_load = "load_once<{0}>({1})",
                  .streaming_store = "store_once<{0}>({1}, {2})",
                  // A plain product would be fused with a sum under nvcc's default flags.
                  .calls = {{"multiply f32", "__fmul_rn({0}, {1})"},
                            {"multiply f64", "__dmul_rn({0}, {1})"},
                            {"exp2 f32", "fast_exp2({0})"},
                            {"cast f16 f32", "from_f16({0})"},
                            {"cast f32 f16", "to_f16({0})"},
                            {"cast f32 bf16", "to_bf16({0})"},
                            {"reinterpret f32 i32", "__float_as_int({0})"},
                            {"reinterpret i32 f32", "__int_as_float({0})"},
                            {"reinterpret f64 i64", "__double_as_longlong({0})"},
                            {"reinterpret i64 f64", "__longlong_as_double({0})"}},
                  .helpers = cuda_helpers()};
  add_arithmetic_helpers(dialect, "static __device__ __forceinline__");
  return dialect;
}

// It shuffles 32-bit words, the only type that every vendor's shuffle takes.
Helper butterfly(DType type, std::string_view element) {
  const std::string use = fmt::format("shuffle_xor_{}(", name(type));
  const char* body = size_of(type) == 4
                         ? R"(  return as_{0}(sub_group_shuffle_xor(as_uint(x), mask));)"
                         : R"(  const uint2 words = as_uint2(x);
  return as_{0}((uint2)(sub_group_shuffle_xor(words.x, mask),
      sub_group_shuffle_xor(words.y, mask)));)";
  return {use, fmt::format("static inline {0} {1}{0} x, uint mask) {{\n{2}\n}}\n", element, use,
                           fmt::format(fmt::runtime(body), element))};
}

std::vector<Helper> opencl_helpers() {
  return {
      // These two need no cl_khr_fp16.
      {"from_f16(", R"(static inline float from_f16(ushort bits) {
  return vload_half(0, (const half*)&bits);
}
)"},
      {"to_f16(", R"(static inline ushort to_f16(float x) {
  ushort bits;
  vstore_half_rte(x, 0, (half*)&bits);
  return bits;
}
)"},
      {"SUB_GROUPS_OF(", R"(#ifdef cl_khr_subgroups
#pragma OPENCL EXTENSION cl_khr_subgroups : enable
#endif

#ifdef cl_intel_required_subgroup_size
#define SUB_GROUPS_OF(size) __attribute__((intel_reqd_sub_group_size(size)))
#else
#define SUB_GROUPS_OF(size)  // The device's must be at least as large.
#endif

#if defined(cl_khr_subgroup_shuffle) && !defined(cl_qcom_subgroup_shuffle)
// The standard's names serve.
#elif defined(cl_intel_subgroups)
#define sub_group_shuffle intel_sub_group_shuffle
#define sub_group_shuffle_xor intel_sub_group_shuffle_xor
#else
#pragma OPENCL EXTENSION cl_qcom_subgroup_shuffle : enable
#define sub_group_shuffle_xor(x, mask) \
  qcom_sub_group_shuffle_xor(x, mask, CLK_SUB_GROUP_SHUFFLE_WIDTH_WAVE_SIZE_QCOM, x)
#endif
)"},
      butterfly(DType::f32, "float"),
      butterfly(DType::i32, "int"),
      butterfly(DType::f64, "double"),
      butterfly(DType::i64, "long"),
      {"lane_at(", R"(static inline uint lane_at(uint place, uint width) {
  return get_sub_group_local_id() / width * width + place;
}
)"},
      {"lane_below(", R"(static inline uint lane_below(uint distance, uint width) {
  const uint own = get_sub_group_local_id();
  return own % width >= distance ? own - distance : own;
}
)"},
      {"lane_above(", R"(static inline uint lane_above(uint distance, uint width) {
  const uint own = get_sub_group_local_id();
  return own % width + distance < width ? own + distance : own;
}
)"},
  };
}

Dialect make_opencl() {
  Dialect dialect{
      .language = "OpenCL C",
      .advice =
          "// Build it without -cl-fast-relaxed-math or -cl-mad-enable. Each buffer is "
          "followed by the\n"
          "// offset of its first element, in bytes. A block is a work-group, a thread "
          "a work-item.\n",
      .preamble = "#pragma OPENCL FP_CONTRACT OFF\n",
      .f64_preamble = "#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n",
      .elements = {"ushort", "ushort", "float", "double", "int", "long", "uchar", "char", "uchar",
                   "uchar", "uchar"},
      .i64_suffix = "L",
      .infinity = "INFINITY",
      .nan = "NAN",
      .vector_type = "{0}{1}",
      .vector_value = "({0})({1})",
      .vector_lane = "{0}.s{1:x}",
      .kernel = "__attribute__((reqd_work_group_size({1}, 1, 1)))\nkernel void {0}{2}",
      .shuffling_kernel = "SUB_GROUPS_OF({0})\n",
      .global = "global ",
      .shared = "local ",
      .unaliased = "restrict",
      .pointers_have_offsets = true,
      .static_shared = "local uchar {0}[{1}] __attribute__((aligned(16)));",
      .dynamic_shared = "local uint4* {0}",
      .dynamic_shared_is_parameter = true,
      .thread_id = "(int)get_local_id(0)",
      .block_id = "(int)get_group_id(0)",
      .shuffles = {"sub_group_shuffle({0}, lane_at({1}, {2}))",
                   "sub_group_shuffle({0}, lane_below({1}, {2}))",
                   "sub_group_shuffle({0}, lane_above({1}, {2}))", "shuffle_xor_{3}({0}, {1})"},
      .barriers = {"barrier(CLK_LOCAL_MEM_FENCE)"},
      .calls = {{"exp2 f32", "exp2({0})"},
                {"cast f16 f32", "from_f16({0})"},
                {"cast f32 f16", "to_f16({0})"},
                {"reinterpret f32 i32", "as_int({0})"},
                {"reinterpret i32 f32", "as_float({0})"},
                {"reinterpret f64 i64", "as_long({0})"},
                {"reinterpret i64 f64", "as_double({0})"}},
      .helpers = opencl_helpers()};
  add_arithmetic_helpers(dialect, "static inline");
  return dialect;
}

}  // namespace

const Dialect& cuda_c() {
  static const Dialect dialect = make_cuda();
  return dialect;
}

const Dialect& opencl_c() {
  static const Dialect dialect = make_opencl();
  return dialect;
}

}  // namespace warpfold::source
