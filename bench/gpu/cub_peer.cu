// CUB's device-wide sum and argmax over the rows of a contiguous matrix, for cub_peer.py.

#include <cuda_bf16.h>
#include <thrust/iterator/counting_iterator.h>
#include <thrust/iterator/transform_iterator.h>

#include <cstddef>
#include <cub/device/device_reduce.cuh>
#include <cub/device/device_segmented_reduce.cuh>

namespace {

// It converts, rather than an iterator, since CUB loads vectors only through a plain pointer.
struct AddInF32 {
  template <typename A, typename B>
  __host__ __device__ float operator()(A a, B b) const {
    return static_cast<float>(a) + static_cast<float>(b);
  }
};

struct RowStart {
  __host__ __device__ int operator()(int row) const { return row * length; }
  int length;
};

template <typename T>
cudaError_t reduce(bool argmax, const T* x, void* y, int rows, int length, void* scratch,
                   std::size_t& bytes, cudaStream_t stream) {
  const auto starts =
      thrust::make_transform_iterator(thrust::make_counting_iterator(0), RowStart{length});
  if (argmax) {
    using Found = cub::KeyValuePair<int, T>;
    static_assert(sizeof(Found) == 2 * sizeof(int));
    return cub::DeviceSegmentedReduce::ArgMax(scratch, bytes, x, static_cast<Found*>(y), rows,
                                              starts, starts + 1, stream);
  }
  T* const sums = static_cast<T*>(y);
  if (rows == 1) {
    return cub::DeviceReduce::Reduce(scratch, bytes, x, sums, length, AddInF32{}, 0.0F, stream);
  }
  return cub::DeviceSegmentedReduce::Reduce(scratch, bytes, x, sums, rows, starts, starts + 1,
                                            AddInF32{}, 0.0F, stream);
}

}  // namespace

// With no scratch memory, it only sets `bytes` to how much it needs. Gives CUDA's error code.
extern "C" int cub_reduce(bool argmax, bool bf16, const void* x, void* y, int rows, int length,
                          void* scratch, std::size_t* bytes, cudaStream_t stream) {
  const auto as = [&](auto element) {
    return reduce(argmax, static_cast<const decltype(element)*>(x), y, rows, length, scratch,
                  *bytes, stream);
  };
  return bf16 ? as(__nv_bfloat16{}) : as(0.0F);
}
