#pragma once

// Compiles the host's own hot loops for AVX2 too, and chooses the version at run time.
namespace warpfold {

template <typename Loop>
[[gnu::flatten]] void run_inlined(const Loop& loop) {
  loop();
}

#if defined(__x86_64__)
template <typename Loop>
[[gnu::flatten, gnu::target("avx2")]] void run_with_avx2(const Loop& loop) {
  loop();
}
#endif

// Runs `loop` with AVX2 if the host has it, although the program is built for the architecture's
// baseline. The results are the same either way. Only code that is inlined into `loop` gains.
template <typename Loop>
void vectorized(const Loop& loop) {
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx2")) return run_with_avx2(loop);
#endif
  run_inlined(loop);
}

}  // namespace warpfold
