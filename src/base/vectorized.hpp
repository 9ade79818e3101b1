#pragma once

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

// Runs a hot loop with the widest vectors that are common, if the host has them. The program
// itself is built for the architecture's baseline. Results are the same either way. Only what is
// inlined into `loop` gains.
template <typename Loop>
void vectorized(const Loop& loop) {
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx2")) return run_with_avx2(loop);
#endif
  run_inlined(loop);
}

}  // namespace warpfold
