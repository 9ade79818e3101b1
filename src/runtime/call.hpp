#pragma once

#include <warpfold/runtime.h>

#include <bit>
#include <cstdint>
#include <optional>
#include <span>

#include "devices/device.hpp"
#include "problem/problem.hpp"

// Converts a caller's DLPack tensors into layouts and a problem request. Invalid tensors throw an
// InputError.
namespace warpfold {

// The device that a tensor is on.
struct Place {
  Api api = Api::cpu;
  int ordinal = 0;

  bool operator==(const Place&) const = default;
};

std::optional<Place> place_of(DLDevice device);
DType dtype_of(const DLTensor& tensor, const TensorDeclaration& declared);
DLDataType to_dlpack(DType type);

// OpenCL has no addresses: there, `data` is a buffer's handle, and an origin is an offset into it.
inline std::uintptr_t origin_of(const DLTensor& tensor) {
  if (tensor.device.device_type == kDLOpenCL) return tensor.byte_offset;
  return reinterpret_cast<std::uintptr_t>(tensor.data) + tensor.byte_offset;
}

inline int alignment_of(const DLTensor& tensor) {
  return 1 << std::countr_zero(origin_of(tensor) | kFullAlignment);
}

// Strides that are never used (of an axis of size 1, or of an empty tensor) are replaced by the
// contiguous ones, because frameworks leave arbitrary values there.
Layout layout_of(const DLTensor& tensor, const TensorDeclaration& declared);

// The arguments of warpfold_prepare.
struct PrepareCall {
  std::span<const DLTensor* const> tensors;
  const warpfold_prepare_options& options;

  // Checks the counts and pointers, so that the other members can safely read through them. Returns
  // the first tensor's device.
  Place check(const Signature& signature) const;

  ProblemRequest request(const Signature& signature) const;

  // Calls `emit` with each word of the call's cache key. Calls with equal keys can share a plan.
  template <typename Emit>
  void emit_key(Emit&& emit) const {
    const auto emit_all = [&](const std::int64_t* values, int count) {
      for (int i = 0; i < count; ++i) emit(values[i]);
    };
    emit(tensors.size() | options.dim_count << 16 |
         std::uint64_t{static_cast<std::uint32_t>(options.axis_count)} << 32);
    for (const DLTensor* tensor : tensors) {
      if (tensor == nullptr) {
        emit(0);
        continue;
      }
      emit(std::uint64_t{std::bit_cast<std::uint32_t>(tensor->dtype)} << 32 |
           static_cast<unsigned>(tensor->ndim << 16 | alignment_of(*tensor) << 1 |
                                 (tensor->strides != nullptr ? 1 : 0)));
      emit(std::bit_cast<std::uint64_t>(tensor->device));
      emit_all(tensor->shape, tensor->ndim);
      if (tensor->strides != nullptr) emit_all(tensor->strides, tensor->ndim);
    }
    emit_all(options.axes, options.axis_count);
    for (const warpfold_dim& dim : std::span(options.dims, options.dim_count)) {
      emit(dim.size);
      for (const char* letter = dim.name; *letter != '\0'; ++letter) emit(*letter);
      emit(0);
    }
  }
};

}  // namespace warpfold
