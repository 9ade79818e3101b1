// A product of square matrices. Each work-item computes ROWS rows of WIDTH columns.
#define PASTE(a, b) a##b
#define WIDE(name, width) PASTE(name, width)
#define PRAGMA(text) _Pragma(#text)
#define UNROLLED(count) PRAGMA(unroll count)

kernel void product(global float* c, global const float* a, global const float* b, int n) {
  const int column = get_global_id(0), row = get_global_id(1) * ROWS;
  WIDE(float, WIDTH) sums[ROWS] = {0};
  UNROLLED(UNROLL)
  for (int k = 0; k < n; ++k) {
    const WIDE(float, WIDTH) part = WIDE(vload, WIDTH)(column, b + k * n);
    for (int r = 0; r < ROWS; ++r) sums[r] += a[(row + r) * n + k] * part;
  }
  for (int r = 0; r < ROWS; ++r) WIDE(vstore, WIDTH)(sums[r], column, c + (row + r) * n);
}
