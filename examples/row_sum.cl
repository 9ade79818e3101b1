// Sums each row of x. A work-group takes ROWS rows, with THREADS work-items for each.
kernel void row_sum(global const float* x, global float* y, int n) {
  local float partial[ROWS][THREADS];
  const int lane = get_local_id(0), own = get_local_id(1);
  const int row = get_group_id(0) * ROWS + own;

  float sum = 0;
  for (int i = lane; i < n; i += THREADS) sum += x[row * n + i];
  partial[own][lane] = sum;
  for (int step = THREADS / 2; step > 0; step /= 2) {
    barrier(CLK_LOCAL_MEM_FENCE);
    if (lane < step) partial[own][lane] += partial[own][lane + step];
  }
  if (lane == 0) y[row] = partial[own][0];
}
