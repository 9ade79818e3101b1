// argmax 8x20 f32 axis 1: vector_axis=reduced,vector=1,reduce=subwarp,group=4,splits=1,rows=8,rows_per_thread=1,combine=tree,passes=separate,keep=registers,preload=none,unroll=1,stream=none,waves=0,prefetch=0,order=memory.
// OpenCL C by warpfold, for OpenCL.
// Build it without -cl-fast-relaxed-math or -cl-mad-enable. Each buffer is followed by the
// offset of its first element, in bytes. A block is a work-group, a thread a work-item.
//
// Arguments, for a problem of sizes [8, 20]. Buffers must not overlap.
//   x_ptr: f32 with strides [20, 1], aligned to 4 bytes
//   y_ptr: i64 with strides [1, 0], aligned to 8 bytes
// Launch:
//   kernel0: 1 blocks of 32 threads

#pragma OPENCL FP_CONTRACT OFF

__attribute__((reqd_work_group_size(32, 1, 1)))
kernel void kernel0(
    const global float* restrict x_ptr, long x_ptr_offset,
    global long* restrict y_ptr, long y_ptr_offset) {
  x_ptr += x_ptr_offset / sizeof *x_ptr;
  y_ptr += y_ptr_offset / sizeof *y_ptr;
  local uchar shared_memory[256] __attribute__((aligned(16)));
  local float* const shared_0 = (local float*)shared_memory + 0;
  local int* const shared_1 = (local int*)shared_memory + 32;
  const int v_0 = (int)get_local_id(0);
  const int member_0 = v_0 % 4;
  const int tile_0 = v_0 / 4;
  float partial_0 = -INFINITY;
  int partial_1 = 0;
  #pragma unroll 1
  for (int step_0 = 0; step_0 < 5; step_0 += 1) {
    const int v_1 = member_0 + step_0 * 4;
    const float x_0 = x_ptr[tile_0 * 20 + v_1];
    const bool v_2 = !(x_0 <= partial_0) && partial_0 == partial_0;
    partial_0 = v_2 ? x_0 : partial_0;
    partial_1 = v_2 ? v_1 : partial_1;
  }
  shared_0[v_0] = partial_0;
  shared_1[v_0] = partial_1;
  barrier(CLK_LOCAL_MEM_FENCE);
  if (member_0 < 2) {
    const float v_3 = shared_0[v_0];
    const int v_4 = shared_1[v_0];
    const int v_5 = v_0 + 2;
    const float v_6 = shared_0[v_5];
    const int v_7 = shared_1[v_5];
    const bool v_8 = !(v_3 <= v_6);
    const bool v_9 = v_6 == v_6;
    const bool v_10 = (!(v_6 <= v_3) && v_3 == v_3) || (!(v_8 && v_9) && v_7 < v_4);
    shared_0[v_0] = v_10 ? v_6 : v_3;
    shared_1[v_0] = v_10 ? v_7 : v_4;
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  if (member_0 < 1) {
    const float v_11 = shared_0[v_0];
    const int v_12 = shared_1[v_0];
    const int v_13 = v_0 + 1;
    const float v_14 = shared_0[v_13];
    const int v_15 = shared_1[v_13];
    const bool v_16 = !(v_11 <= v_14);
    const bool v_17 = v_14 == v_14;
    const bool v_18 = (!(v_14 <= v_11) && v_11 == v_11) || (!(v_16 && v_17) && v_15 < v_12);
    shared_0[v_0] = v_18 ? v_14 : v_11;
    shared_1[v_0] = v_18 ? v_15 : v_12;
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  const int v_19 = shared_1[v_0 - member_0];
  const long total_0 = (long)v_19;
  if (member_0 == 0) y_ptr[tile_0] = total_0;
}
