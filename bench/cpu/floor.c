// Moves bytes, or multiplies and adds, as fast as the threads can. Each thread takes an equal part
// of whole 64-byte lines, and walks it as several streams, since one stream may not keep the memory
// busy. Unless `ahead` is 0, it prefetches so many lines on.

#include <immintrin.h>
#include <omp.h>
#include <stdint.h>
#include <string.h>

// GCC would keep a vector that is wider than the registers in memory.
#if defined __AVX512F__
enum { kVectorBytes = 64 };
#elif defined __AVX2__
enum { kVectorBytes = 32 };
#else
enum { kVectorBytes = 16 };
#endif
enum { kLineVectors = 64 / kVectorBytes };

typedef int64_t Words __attribute__((vector_size(kVectorBytes), may_alias));
typedef float Floats __attribute__((vector_size(kVectorBytes)));
typedef struct {
  Words parts[kLineVectors];
} Line;

enum { kPlain, kStreaming, kMemcpy, kFewestSharedLines = 1024 };

static inline void store(Line* to, const Line* from, int how) {
  if (how == kPlain) {
    for (int i = 0; i < kLineVectors; ++i) to->parts[i] = from->parts[i];
    return;
  }
#ifdef __AVX512F__
  _mm512_stream_si512((__m512i*)to, *(const __m512i*)from);
#elif defined __AVX2__
  for (int i = 0; i < 2; ++i) _mm256_stream_si256((__m256i*)to + i, ((const __m256i*)from)[i]);
#else
  for (int i = 0; i < 4; ++i) _mm_stream_si128((__m128i*)to + i, ((const __m128i*)from)[i]);
#endif
}

static inline Words fold(const Line* line) {
  Words all = line->parts[0];
  for (int i = 1; i < kLineVectors; ++i) all ^= line->parts[i];
  return all;
}

static inline int64_t bound(int64_t lines, int next) {
  return lines * (omp_get_thread_num() + next) / omp_get_num_threads();
}

void copy_lines(Line* to, const Line* from, int64_t lines, int streams, int ahead, int how) {
#pragma omp parallel if (lines >= kFewestSharedLines)
  {
    const int64_t first = bound(lines, 0), end = bound(lines, 1);
    const int64_t span = how == kMemcpy ? 0 : (end - first) / streams;
    for (int64_t i = first; i < first + span; ++i) {
      for (int s = 0; s < streams; ++s) {
        if (ahead) __builtin_prefetch(from + i + s * span + ahead, 0, 2);
        store(to + i + s * span, from + i + s * span, how);
      }
    }
    const int64_t rest = first + span * streams;
    memcpy(to + rest, from + rest, (end - rest) * sizeof(Line));
    _mm_sfence();
  }
}

// The exclusive or of all 8-byte words.
int64_t read_lines(const Line* from, int64_t lines, int streams, int ahead) {
  int64_t all = 0;
#pragma omp parallel if (lines >= kFewestSharedLines) reduction(^ : all)
  {
    const int64_t first = bound(lines, 0), end = bound(lines, 1), span = (end - first) / streams;
    Words seen = {0};
    for (int64_t i = first; i < first + span; ++i) {
      for (int s = 0; s < streams; ++s) {
        if (ahead) __builtin_prefetch(from + i + s * span + ahead, 0, 2);
        seen ^= fold(from + i + s * span);
      }
    }
    for (int64_t i = first + span * streams; i < end; ++i) seen ^= fold(from + i);
    for (int i = 0; i < kVectorBytes / 8; ++i) all ^= seen[i];
  }
  return all;
}

// Enough independent chains to hide the latency of two FMA units.
enum { kChains = 12, kLanes = sizeof(Floats) / sizeof(float) };

// Does about `count` multiply-adds. Given 1, which the compiler must not know, it returns how many.
double multiply_add(int64_t count, float one) {
  double done = 0;
#pragma omp parallel reduction(+ : done)
  {
    const int64_t steps = count / (kChains * kLanes), own = bound(steps, 1) - bound(steps, 0);
    const Floats ones = (Floats){0} + one;
    Floats sums[kChains];
    for (int c = 0; c < kChains; ++c) sums[c] = ones * (float)c;
    for (int64_t i = 0; i < own; ++i) {
      for (int c = 0; c < kChains; ++c) sums[c] = sums[c] * ones + ones;
    }
    Floats total = {0};
    for (int c = 0; c < kChains; ++c) total += sums[c] - (float)c;
    for (int lane = 0; lane < kLanes; ++lane) done += total[lane];
  }
  return done;
}
