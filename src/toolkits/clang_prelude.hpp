#pragma once

#include <string_view>

// What NVRTC and hipRTC declare by themselves, in terms that the emulator has a model of.
//
// The emulator numbers threads and blocks along one axis. For a user's kernel, WARPFOLD_GRID and
// WARPFOLD_BLOCK give the launch's three sizes, from which the prelude computes the others. Such a
// kernel becomes a device function, which an entry that the caller appends must call.
namespace warpfold {

inline constexpr std::string_view kClangPrelude = R"cuda(#line 1 "<warpfold>"
#define __host__ __attribute__((host))
#define __device__ __attribute__((device))
#define __shared__ __attribute__((shared))
#define __constant__ __attribute__((constant))
#define __forceinline__ inline __attribute__((always_inline))
#define __align__(n) __attribute__((aligned(n)))
#define WARPFOLD_ static __device__ __forceinline__
typedef __SIZE_TYPE__ size_t;
static constexpr int warpSize = WARPFOLD_WARP;

#define WARPFOLD_VECTORS(name, T)                                                         \
  struct name##1 { T x; };                                                                \
  struct alignas(2 * sizeof(T)) name##2 { T x, y; };                                      \
  struct name##3 { T x, y, z; };                                                          \
  struct alignas(sizeof(T) < 4 ? 4 * sizeof(T) : 16) name##4 { T x, y, z, w; };           \
  WARPFOLD_ name##2 make_##name##2(T x, T y) { return {x, y}; }                           \
  WARPFOLD_ name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; }                   \
  WARPFOLD_ name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
WARPFOLD_VECTORS(char, signed char) WARPFOLD_VECTORS(uchar, unsigned char)
WARPFOLD_VECTORS(short, short) WARPFOLD_VECTORS(ushort, unsigned short)
WARPFOLD_VECTORS(int, int) WARPFOLD_VECTORS(uint, unsigned)
WARPFOLD_VECTORS(longlong, long long) WARPFOLD_VECTORS(ulonglong, unsigned long long)
WARPFOLD_VECTORS(float, float) WARPFOLD_VECTORS(double, double)
typedef uint3 dim3;

#ifdef __HIP__
#define __HIPCC__ 1
#define WARPFOLD_THREAD __builtin_amdgcn_workitem_id_x()
#define WARPFOLD_GROUP __builtin_amdgcn_workgroup_id_x()
#else
#define __CUDACC__ 1
#define WARPFOLD_THREAD (unsigned)__nvvm_read_ptx_sreg_tid_x()
#define WARPFOLD_GROUP (unsigned)__nvvm_read_ptx_sreg_ctaid_x()
#endif

#ifdef WARPFOLD_GRID
#define __global__ __device__
#define __launch_bounds__(...)
WARPFOLD_ uint3 warpfold_place(unsigned flat, uint3 sizes) {
  return {flat % sizes.x, flat / sizes.x % sizes.y, flat / sizes.x / sizes.y};
}
#define gridDim (uint3{WARPFOLD_GRID})
#define blockDim (uint3{WARPFOLD_BLOCK})
#define threadIdx warpfold_place(WARPFOLD_THREAD, blockDim)
#define blockIdx warpfold_place(WARPFOLD_GROUP, gridDim)
// Arguments that convert only as a launch's bytes would.
struct WarpfoldPointer {
  void* held;
  template <typename T> __device__ operator T*() const { return (T*)held; }
};
template <typename Given> struct WarpfoldNumber {
  Given held;
  template <typename T> __device__ operator T() const {
    static_assert(sizeof(T) == sizeof(Given) && __is_floating_point(T) == __is_floating_point(Given),
                  "a type in `arguments` is not that of the kernel's parameter");
    return (T)held;
  }
};
#else
#define __global__ __attribute__((global))
#define __launch_bounds__(n) __attribute__((launch_bounds(n)))
#define __cluster_dims__(x, y, z) __attribute__((section("cluster " #x)))
#define threadIdx (uint3{WARPFOLD_THREAD})
#define blockIdx (uint3{WARPFOLD_GROUP})
#endif

#define memcpy __builtin_memcpy
#define memset __builtin_memset
#ifndef INFINITY
#define INFINITY __builtin_inff()
#endif
template <typename T> WARPFOLD_ T __ldg(const T* at) { return *at; }
template <typename T> WARPFOLD_ T __ldcs(const T* at) { return *at; }
template <typename T> WARPFOLD_ void __stcs(T* at, T value) { *at = value; }
WARPFOLD_ void __threadfence() {}
WARPFOLD_ void __threadfence_block() {}

#define WARPFOLD_MATH1(name, value)                        \
  WARPFOLD_ float name##f(float x) { return value; }       \
  WARPFOLD_ float name(float x) { return value; }          \
  WARPFOLD_ double name(double x) { return value; }
#define WARPFOLD_MATH2(name, value)                               \
  WARPFOLD_ float name##f(float x, float y) { return value; }     \
  WARPFOLD_ float name(float x, float y) { return value; }        \
  WARPFOLD_ double name(double x, double y) { return value; }
#define WARPFOLD_SAME1(name) WARPFOLD_MATH1(name, __builtin_elementwise_##name(x))
WARPFOLD_SAME1(sqrt) WARPFOLD_SAME1(floor) WARPFOLD_SAME1(ceil) WARPFOLD_SAME1(trunc)
WARPFOLD_SAME1(rint) WARPFOLD_SAME1(round) WARPFOLD_SAME1(exp) WARPFOLD_SAME1(exp2)
WARPFOLD_SAME1(log) WARPFOLD_SAME1(log2) WARPFOLD_SAME1(log10) WARPFOLD_SAME1(sin)
WARPFOLD_SAME1(cos) WARPFOLD_SAME1(tan) WARPFOLD_SAME1(tanh) WARPFOLD_SAME1(atan)
WARPFOLD_MATH1(fabs, __builtin_elementwise_abs(x))
WARPFOLD_MATH1(rsqrt, 1 / __builtin_elementwise_sqrt(x))
WARPFOLD_MATH2(fmin, __builtin_elementwise_minnum(x, y))
WARPFOLD_MATH2(fmax, __builtin_elementwise_maxnum(x, y))
WARPFOLD_MATH2(pow, __builtin_elementwise_pow(x, y))
WARPFOLD_MATH2(copysign, __builtin_elementwise_copysign(x, y))
WARPFOLD_MATH2(atan2, __builtin_elementwise_atan2(x, y))
WARPFOLD_ float fmaf(float x, float y, float z) { return __builtin_elementwise_fma(x, y, z); }
WARPFOLD_ float fma(float x, float y, float z) { return fmaf(x, y, z); }
WARPFOLD_ double fma(double x, double y, double z) { return __builtin_elementwise_fma(x, y, z); }
#define __expf expf
#define __logf logf
#define __sinf sinf
#define __cosf cosf
#define __powf powf
#define __fmaf_rn fmaf
WARPFOLD_ float __fdividef(float x, float y) { return x / y; }
WARPFOLD_ float __fadd_rn(float x, float y) { return x + y; }
WARPFOLD_ float __fmul_rn(float x, float y) { return x * y; }
WARPFOLD_ double __dmul_rn(double x, double y) { return x * y; }
template <typename T> WARPFOLD_ T abs(T x) { return x < 0 ? -x : x; }
template <typename A, typename B> WARPFOLD_ auto min(A x, B y) { return x < y || y != y ? +x : +y; }
template <typename A, typename B> WARPFOLD_ auto max(A x, B y) { return x > y || y != y ? +x : +y; }
WARPFOLD_ int __popc(unsigned x) { return __builtin_popcount(x); }
WARPFOLD_ int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
WARPFOLD_ int __ffs(int x) { return __builtin_ffs(x); }
WARPFOLD_ int __clz(int x) { return x == 0 ? 32 : __builtin_clz(x); }
#define WARPFOLD_BITS(name, To, From) WARPFOLD_ To name(From x) { return __builtin_bit_cast(To, x); }
WARPFOLD_BITS(__float_as_int, int, float) WARPFOLD_BITS(__int_as_float, float, int)
WARPFOLD_BITS(__float_as_uint, unsigned, float) WARPFOLD_BITS(__uint_as_float, float, unsigned)
WARPFOLD_BITS(__double_as_longlong, long long, double)
WARPFOLD_BITS(__longlong_as_double, double, long long)

#define WARPFOLD_ATOMIC(name, builtin)                                  \
  template <typename T, typename U> WARPFOLD_ T name(T* at, U value) {  \
    return builtin(at, (T)value, __ATOMIC_RELAXED);                     \
  }
WARPFOLD_ATOMIC(atomicAdd, __atomic_fetch_add) WARPFOLD_ATOMIC(atomicSub, __atomic_fetch_sub)
WARPFOLD_ATOMIC(atomicMin, __atomic_fetch_min) WARPFOLD_ATOMIC(atomicMax, __atomic_fetch_max)
WARPFOLD_ATOMIC(atomicAnd, __atomic_fetch_and) WARPFOLD_ATOMIC(atomicOr, __atomic_fetch_or)
WARPFOLD_ATOMIC(atomicXor, __atomic_fetch_xor)
template <typename T, typename U> WARPFOLD_ T atomicExch(T* at, U value) {
  T given = value, old;
  __atomic_exchange(at, &given, &old, __ATOMIC_RELAXED);
  return old;
}
template <typename T, typename U, typename V> WARPFOLD_ T atomicCAS(T* at, U expected, V value) {
  T old = expected, given = value;
  __atomic_compare_exchange(at, &old, &given, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
  return old;
}

#define WARPFOLD_BY_WORDS(moved)            \
  int words[(sizeof(T) + 3) / 4] = {};      \
  memcpy(words, &value, sizeof value);      \
  for (int& word : words) word = moved;     \
  memcpy(&value, words, sizeof value);      \
  return value;

#ifdef __HIP__
WARPFOLD_ void __syncthreads() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}
#define WARPFOLD_SHUFFLE(name, source)                                                   \
  template <typename T> WARPFOLD_ T name(T value, int by, int width = warpSize) {        \
    const int lane = WARPFOLD_THREAD % warpSize, own = lane % width, from = source;      \
    WARPFOLD_BY_WORDS(__builtin_amdgcn_ds_bpermute(                                      \
        4 * (from < 0 || from >= width ? lane : lane - own + from), word))               \
  }
WARPFOLD_SHUFFLE(__shfl, by & (width - 1)) WARPFOLD_SHUFFLE(__shfl_up, own - by)
WARPFOLD_SHUFFLE(__shfl_down, own + by) WARPFOLD_SHUFFLE(__shfl_xor, own ^ by)
WARPFOLD_ unsigned long long __ballot(int vote) { return __builtin_amdgcn_ballot_w64(vote != 0); }
WARPFOLD_ int __any(int vote) { return __ballot(vote) != 0; }
WARPFOLD_ int __all(int vote) { return __ballot(!vote) == 0; }
#else
#define WARPFOLD_SHUFFLE(name, mode, clamp)                                                     \
  template <typename T> WARPFOLD_ T name(unsigned members, T value, int by, int width = 32) {   \
    WARPFOLD_BY_WORDS(__nvvm_shfl_sync_##mode##_i32(members, word, by, (32 - width) << 8 | clamp)) \
  }
WARPFOLD_SHUFFLE(__shfl_sync, idx, 31) WARPFOLD_SHUFFLE(__shfl_up_sync, up, 0)
WARPFOLD_SHUFFLE(__shfl_down_sync, down, 31) WARPFOLD_SHUFFLE(__shfl_xor_sync, bfly, 31)
WARPFOLD_ void __syncwarp(unsigned members = -1) { __nvvm_bar_warp_sync(members); }
WARPFOLD_ unsigned __ballot_sync(unsigned members, int vote) { return __nvvm_vote_ballot_sync(members, vote); }
WARPFOLD_ int __any_sync(unsigned members, int vote) { return __ballot_sync(members, vote) != 0; }
WARPFOLD_ int __all_sync(unsigned members, int vote) { return __ballot_sync(members, !vote) == 0; }
#define __activemask __nvvm_activemask
#define __cluster_barrier_arrive __nvvm_barrier_cluster_arrive
#define __cluster_barrier_arrive_relaxed __nvvm_barrier_cluster_arrive_relaxed
#define __cluster_barrier_wait __nvvm_barrier_cluster_wait
#define __cluster_map_shared_rank __nvvm_mapa
#endif
)cuda";

}  // namespace warpfold
