// sum 10x256 f32 axis 1: vector_axis=reduced,vector=4,reduce=warp,group=32,splits=1,rows=4,rows_per_thread=1,combine=shuffle,passes=separate,keep=registers,preload=none,unroll=1,stream=none,waves=0,prefetch=0,order=memory.
// CUDA C by warpfold, for H100.
// It needs no header. Compile it without --use_fast_math.
//
// Arguments, for a problem of sizes [10, 256]. Buffers must not overlap.
//   x_ptr: f32 with strides [256, 1], aligned to 16 bytes
//   y_ptr: f32 with strides [1, 0], aligned to 4 bytes
// Launch:
//   kernel0: 3 blocks of 128 threads

template <typename T, int N>
struct alignas(sizeof(T) * N) Vec {
  T lane[N];
};

extern "C" __global__ void __launch_bounds__(128) kernel0(
    const float* __restrict__ x_ptr,
    float* __restrict__ y_ptr) {
  const int v_0 = (int)threadIdx.x;
  const int member_0 = v_0 % 32;
  const int tile_0 = (int)blockIdx.x * 4 + v_0 / 32;
  if (tile_0 < 10) {
    const int v_1 = tile_0 * 256;
    float partial_0 = 0.0f;
    #pragma unroll 1
    for (int step_0 = 0; step_0 < 2; step_0 += 1) {
      const int v_2 = step_0 * 32;
      const Vec<float, 4> x_0 = *(const Vec<float, 4>*)(x_ptr + (v_1 + (member_0 + v_2) * 4));
      partial_0 = partial_0 + (x_0.lane[0] + x_0.lane[1] + (x_0.lane[2] + x_0.lane[3]));
    }
    const float v_3 = __shfl_xor_sync(0xffffffff, partial_0, 16, 32);
    const float v_4 = partial_0 + v_3;
    const float v_5 = __shfl_xor_sync(0xffffffff, v_4, 8, 32);
    const float v_6 = v_4 + v_5;
    const float v_7 = __shfl_xor_sync(0xffffffff, v_6, 4, 32);
    const float v_8 = v_6 + v_7;
    const float v_9 = __shfl_xor_sync(0xffffffff, v_8, 2, 32);
    const float v_10 = v_8 + v_9;
    const float v_11 = __shfl_xor_sync(0xffffffff, v_10, 1, 32);
    const float total_0 = v_10 + v_11;
    if (member_0 == 0) y_ptr[tile_0] = total_0;
  }
}
