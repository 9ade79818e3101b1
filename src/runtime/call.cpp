#include "runtime/call.hpp"

#include "base/error.hpp"

namespace warpfold {
namespace {

constexpr std::uint8_t kBoolCode = 6;   // kDLBool, which came with DLPack 0.8.
constexpr std::uint8_t kE4m3Code = 10;  // kDLFloat8_e4m3fn and kDLFloat8_e5m2, of DLPack 1.1.
constexpr std::uint8_t kE5m2Code = 12;

constexpr std::uint8_t code_of(DType type) {
  if (type == DType::boolean) return kBoolCode;
  if (type == DType::bf16) return kDLBfloat;
  if (type == DType::u8) return kDLUInt;
  if (is_float8(type)) return type == DType::f8e4m3 ? kE4m3Code : kE5m2Code;
  return is_integer(type) ? kDLInt : kDLFloat;
}

bool is_plain(const TensorDeclaration& tensor) {
  return tensor.role == TensorDeclaration::Role::data && !tensor.dtype;
}

// The problem's element type, chosen as `warpfold run` does: that of the first tensor if it is a
// plain input, else that of the plain input with the most indices. So a graph's features decide,
// even if its edge weights are listed first.
DType problem_type(const Signature& signature, const ProblemRequest& request) {
  const TensorDeclaration* chosen = nullptr;
  for (const TensorDeclaration& tensor : signature.tensors) {
    if (tensor.output || !is_plain(tensor) || !request.layouts.contains(tensor.name)) continue;
    if (chosen == nullptr || tensor.indices.size() > chosen->indices.size()) chosen = &tensor;
    if (chosen == &signature.tensors.front()) break;
  }
  return chosen != nullptr ? request.layouts.at(chosen->name).dtype : DType::f32;
}

std::string describe_type(DLDataType type) {
  if (type.lanes == 1 && (type.code == kDLInt || type.code == kDLUInt)) {
    return fmt::format("is {}int{}", type.code == kDLUInt ? "u" : "", type.bits);
  }
  return fmt::format("has DLPack type code {}, of {} bits and {} lanes", type.code, type.bits,
                     type.lanes);
}

}  // namespace

std::optional<Place> place_of(DLDevice device) {
  switch (device.device_type) {
    case kDLCPU:
    case kDLCUDAHost:
    case kDLROCMHost: return Place{};
    case kDLCUDA:
    case kDLCUDAManaged: return Place{Api::cuda, device.device_id};
    case kDLROCM: return Place{Api::hip, device.device_id};
    case kDLOpenCL: return Place{Api::opencl, device.device_id};
    default: return std::nullopt;
  }
}

DType dtype_of(const DLTensor& tensor, const TensorDeclaration& declared) {
  using enum DType;
  const DLDataType type = tensor.dtype;
  // Masks were uint8 before DLPack had bool. Any other tensor of bytes holds numbers.
  const std::uint8_t code =
      type.code == kDLUInt && declared.dtype == boolean ? kBoolCode : type.code;
  for (const DType each : {f32, f16, bf16, f64, i32, i64, boolean, i8, u8, f8e4m3, f8e5m2}) {
    if (code == code_of(each) && type.bits == 8 * size_of(each) && type.lanes == 1) return each;
  }
  fail("{} {}; the types are {}", declared.name, describe_type(type), kDTypeList);
}

DLDataType to_dlpack(DType type) {
  return {code_of(type), static_cast<std::uint8_t>(8 * size_of(type)), 1};
}

Layout layout_of(const DLTensor& tensor, const TensorDeclaration& declared) {
  Layout layout =
      contiguous(dtype_of(tensor, declared), Extents(tensor.shape, tensor.shape + tensor.ndim));
  if (layout.elements() == 0) return layout;
  layout.alignment = alignment_of(tensor);
  for (int axis = 0; axis < tensor.ndim && tensor.strides != nullptr; ++axis) {
    if (tensor.shape[axis] != 1) layout.strides[axis] = tensor.strides[axis];
  }
  return layout;
}

Place PrepareCall::check(const Signature& signature) const {
  if (tensors.size() > signature.tensors.size()) {
    fail("{} has {} tensors, not {}", signature.name, signature.tensors.size(), tensors.size());
  }
  if (tensors.empty() || tensors.front() == nullptr) {
    fail("{} needs the input '{}'", signature.name, signature.tensors.front().name);
  }
  for (std::size_t t = 0; t < tensors.size(); ++t) {
    if (tensors[t] == nullptr) continue;
    const int rank = tensors[t]->ndim;
    if (rank < 0 || rank > int{kMaxRank} || (rank > 0 && tensors[t]->shape == nullptr)) {
      fail("{} has {} axes; it may have 0 to {}, and needs a shape for them",
           signature.tensors[t].name, rank, kMaxRank);
    }
  }
  if (options.axis_count < WARPFOLD_ALL_AXES ||
      (options.axis_count > 0 && options.axes == nullptr)) {
    fail("axis_count is {}; it must be WARPFOLD_ALL_AXES, 0, or the length of axes",
         options.axis_count);
  }
  for (std::size_t d = 0; d < options.dim_count; ++d) {
    if (options.dims == nullptr || options.dims[d].name == nullptr) fail("dim {} has no name", d);
  }
  const std::optional<Place> place = place_of(tensors.front()->device);
  if (!place) {
    fail("{} is on DLPack device type {}; the runtime takes CPU, CUDA, ROCm and OpenCL tensors",
         signature.tensors.front().name, static_cast<int>(tensors.front()->device.device_type));
  }
  return *place;
}

ProblemRequest PrepareCall::request(const Signature& signature) const {
  ProblemRequest request;
  for (std::size_t t = 0; t < signature.tensors.size(); ++t) {
    const TensorDeclaration& declared = signature.tensors[t];
    if (t >= tensors.size() || tensors[t] == nullptr) {
      if (!declared.output && !declared.fallback)
        fail("{} needs the input '{}'", signature.name, declared.name);
      if (!declared.output) request.omitted.insert(declared.name);
      continue;
    }
    if (place_of(tensors[t]->device) != place_of(tensors.front()->device)) {
      fail("{} and {} are on different devices", signature.tensors.front().name, declared.name);
    }
    request.layouts[declared.name] = layout_of(*tensors[t], declared);
  }
  request.dtype = problem_type(signature, request);
  if (options.axis_count != 0) {
    request.axes.emplace(options.axes, options.axes + std::max(options.axis_count, 0));
  }
  for (const warpfold_dim& dim : std::span(options.dims, options.dim_count)) {
    if (!request.dims.emplace(dim.name, dim.size).second) fail("dim {} is given twice", dim.name);
  }
  return request;
}

}  // namespace warpfold
