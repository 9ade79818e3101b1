#include "runtime/prepared.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <utility>

#include "problem/axes.hpp"
#include "runtime/fork.hpp"

namespace warpfold {
namespace {

template <typename Number>
std::uint64_t slot_as(DType dtype, Number value) {
  switch (dtype) {
    case DType::i32: return to_slot(static_cast<std::int32_t>(value));
    case DType::i64: return to_slot(static_cast<std::int64_t>(value));
    case DType::f32: return to_slot(static_cast<float>(value));
    default: return to_slot(static_cast<double>(value));
  }
}

std::uint64_t fixed_slot(const Plan& plan, const Problem& problem, const Parameter& parameter) {
  const auto [kind, item, dim, dtype, offset] = parameter;
  switch (kind) {
    case Parameter::Kind::scratch: return plan.scratch_offset(problem, item);
    case Parameter::Kind::size: return slot_as(dtype, problem.dims[dim].size);
    case Parameter::Kind::stride: return slot_as(dtype, problem.tensors[item].strides[dim]);
    case Parameter::Kind::constant: return plan.constants.at(item);
    default: return 0;
  }
}

// The tensor must have the layout's shape.
bool has_strides(const DLTensor& tensor, const Layout& layout) {
  std::int64_t dense = 1;
  for (int axis = tensor.ndim; axis-- > 0; dense *= layout.shape[axis]) {
    const std::int64_t stride = tensor.strides != nullptr ? tensor.strides[axis] : dense;
    if (stride != layout.strides[axis] && layout.shape[axis] != 1) return false;
  }
  return true;
}

// The addresses from a tensor's lowest byte to its highest.
struct AddressRange {
  std::uintptr_t first;
  std::size_t bytes;
  const void* buffer = nullptr;  // For OpenCL, where each buffer has addresses of its own.

  bool overlaps(const AddressRange& other) const {
    return buffer == other.buffer && bytes > 0 && other.bytes > 0 &&
           first < other.first + other.bytes && other.first < first + bytes;
  }
};

}  // namespace

LoadedCode::LoadedCode(std::shared_ptr<Platform> on, int device, std::uint64_t in,
                       const Binary& binary)
    : platform(std::move(on)), ordinal(device), context(in), code(platform->load(device, binary)) {}

LoadedCode::~LoadedCode() {
  try {
    const Platform::Scope scope(*platform, ordinal);
    if (scope.context() != context) code->abandon();
    code.reset();
  } catch (const std::exception&) {  // The driver has shut down, as it does at exit.
    code->abandon();
  }
}

Prepared::Prepared(std::shared_ptr<const Signature> signature, const Problem& problem, DLDevice on)
    : warpfold_plan{.match = WARPFOLD_DEFAULT, .config = "", .label = "", .device = ""},
      signature_(std::move(signature)),
      place_(place_of(on)) {
  operands_.reserve(problem.tensors.size());
  for (const BoundTensor& tensor : problem.tensors) {
    Operand& operand = operands_.emplace_back(Operand{tensor.layout});
    Layout& layout = operand.layout;
    layout.alignment = 1;
    operand.before = layout.bytes_before();
    operand.bytes = tensor.present ? layout.bytes() : 0;
    operand.descriptor = {.device = on,
                          .ndim = static_cast<int>(layout.shape.size()),
                          .dtype = to_dlpack(layout.dtype),
                          .shape = layout.shape.data(),
                          .strides = layout.strides.data()};
    descriptors_.push_back(tensor.present ? &operand.descriptor : nullptr);
  }
  tensor_count = descriptors_.size();
  tensors = descriptors_.data();
}

Prepared::Prepared(std::shared_ptr<const Signature> signature, const Choice& choice, DLDevice on,
                   std::shared_ptr<LoadedCode> loaded, std::shared_ptr<const IndexUses> index_uses)
    : Prepared(std::move(signature), choice.problem, on) {
  const Plan& plan = choice.plan;
  const Problem& problem = choice.problem;
  if (!choice.entry.fallback) match = choice.exact ? WARPFOLD_EXACT : WARPFOLD_NEAREST;
  batch_invariant = choice.entry.batch_invariant ? 1 : 0;
  config = (config_ = choice.kernel.config).c_str();
  label = (label_ = choice.entry.label).c_str();
  device = (model_ = choice.kernel.device.model).c_str();
  time_us = choice.exact ? choice.entry.time_us.value_or(0) : 0;
  scratch_bytes = plan.scratch_bytes(problem);
  tuned_scalars_ = choice.entry.scalars;
  for (const auto& [scalar, value] : tuned_scalars_) {
    required_scalars_.resize(signature_->scalars.size());
    required_scalars_[scalar] = 1;
    required_scalars = required_scalars_.data();
  }

  loaded_ = std::move(loaded);
  if (place_ == Place{})
    index_check_ = IndexCheck::make(*signature_, std::move(index_uses), problem);
  aliases_ = plan.aliases;
  updates_ = plan.updates;
  parameters_ = plan.parameters;
  for (std::size_t t = 0; t < operands_.size(); ++t) {
    Layout& layout = operands_[t].layout;
    layout.alignment = plan.guard.tensors[t].alignment;
    // A CPU loads from any address, and weights that are mapped from a file may lie at any.
    if (place_ == Place{} && !problem.tensors[t].output && is_float(layout.dtype) &&
        layout.alignment == size_of(layout.dtype)) {
      layout.alignment = 1;
    }
  }
  for (const Parameter& parameter : parameters_) {
    slots_.push_back(fixed_slot(plan, problem, parameter));
    sizes_.push_back(parameter.bytes());
  }
  for (const Launch& launch : plan.launches) {
    Dispatch dispatch{launch.kernel,
                      launch.blocks.evaluate(problem),
                      launch.threads,
                      launch.cluster,
                      launch.shared_bytes,
                      std::vector<Argument>(slots_.size()),
                      sharing_of(launch, problem),
                      launch.form};
    if (dispatch.blocks == 0) continue;
    void* kernel = loaded_->code->admit(dispatch);
    dispatch.arguments = std::vector<Argument>();  // Only `admit` needed them, for their count.
    steps_.push_back({std::move(dispatch), kernel});
  }
}

bool Prepared::may_alias(std::size_t output, std::size_t input) const {
  return std::ranges::any_of(aliases_, [&](const Alias& alias) {
    return std::cmp_equal(alias.output, output) && std::cmp_equal(alias.input, input) &&
           operands_[output].layout.shape == operands_[input].layout.shape &&
           operands_[output].layout.strides == operands_[input].layout.strides &&
           operands_[output].bytes == operands_[input].bytes;
  });
}

void Prepared::check_tensor(std::size_t t, const DLTensor* given) const {
  const std::string& called = signature_->tensors[t].name;
  if ((given != nullptr) != (descriptors_[t] != nullptr)) {
    fail("{} is {}, but the plan was prepared {} it", called,
         given != nullptr ? "given" : "left out", given != nullptr ? "without" : "with");
  }
  if (given == nullptr) return;
  const Layout& wanted = operands_[t].layout;
  if (place_of(given->device) != place_) fail("{} is not on the plan's device", called);
  if (given->ndim != std::ssize(wanted.shape) || (given->ndim > 0 && given->shape == nullptr)) {
    fail("{} has {} axes, but the plan is for shape {}", called, given->ndim,
         format_shape(wanted.shape));
  }
  if (!std::equal(wanted.shape.begin(), wanted.shape.end(), given->shape, std::equal_to())) {
    fail("{} has shape {}, but the plan is for {}", called,
         format_shape({given->shape, given->shape + given->ndim}), format_shape(wanted.shape));
  }
  if (const DType dtype = dtype_of(*given, signature_->tensors[t]); dtype != wanted.dtype) {
    fail("{} is {}, but the plan is for {}", called, name(dtype), name(wanted.dtype));
  }
  if (operands_[t].bytes == 0) return;
  if (!has_strides(*given, wanted)) {
    fail("{} has strides {}, but the plan is for {}", called,
         fmt::join(layout_of(*given, signature_->tensors[t]).strides, ","),
         fmt::join(wanted.strides, ","));
  }
  if (given->data == nullptr) fail("{} has no data", called);
  if (alignment_of(*given) < wanted.alignment) {
    fail("{} is aligned to {} bytes, but the plan needs {}; prepare with this very tensor", called,
         alignment_of(*given), wanted.alignment);
  }
}

void Prepared::check_memory(std::span<const DLTensor* const> given,
                            const warpfold_launch_options& options) const {
  const bool has_handles = place_ && place_->api == Api::opencl;
  const AddressRange scratch =
      has_handles ? AddressRange{0, scratch_bytes, options.scratch}
                  : AddressRange{reinterpret_cast<std::uintptr_t>(options.scratch), scratch_bytes};
  if (scratch_bytes > 0 && (options.scratch == nullptr || options.scratch_bytes < scratch_bytes ||
                            scratch.first % WARPFOLD_ALIGNMENT != 0)) {
    fail("the plan needs {} bytes of scratch memory aligned to {}, and has {} at {}", scratch_bytes,
         WARPFOLD_ALIGNMENT, options.scratch_bytes, options.scratch);
  }
  const auto range_of = [&](std::size_t t) {
    if (given[t] == nullptr) return AddressRange{};
    return AddressRange{origin_of(*given[t]) - operands_[t].before,
                        static_cast<std::size_t>(operands_[t].bytes),
                        has_handles ? given[t]->data : nullptr};
  };
  const std::vector<TensorDeclaration>& declared = signature_->tensors;
  for (const auto [output, input] : updates_) {
    if (range_of(output).overlaps(range_of(input))) continue;
    fail("{} updates {} in place, so pass one tensor as both that input and that output",
         signature_->name, declared[output].name);
  }
  for (std::size_t t = 0; t < given.size(); ++t) {
    const AddressRange own = range_of(t);
    if (own.overlaps(scratch)) fail("{} overlaps the scratch memory", declared[t].name);
    // Outputs are listed last, so this visits every pair that includes an output.
    for (std::size_t other = 0; other < t && declared[t].output; ++other) {
      if (!own.overlaps(range_of(other))) continue;
      if (own.first == range_of(other).first && may_alias(t, other)) continue;
      fail("the output {} overlaps {}; {}", declared[t].name, declared[other].name,
           may_alias(t, other) ? "it may be that very tensor, but not a part of it"
                               : "this plan needs them apart");
    }
  }
}

void Prepared::check_scalars(const warpfold_launch_options& options) const {
  const std::vector<ScalarDeclaration>& declared = signature_->scalars;
  if (options.scalar_count > declared.size()) {
    fail("{} has {} scalars, not {}", signature_->name, declared.size(), options.scalar_count);
  }
  if (options.scalar_count > 0 && options.scalars == nullptr) fail("scalars is null");
  for (std::size_t s = 0; s < options.scalar_count; ++s) {
    check_scalar(*signature_, static_cast<int>(s), options.scalars[s]);
  }
  if (const auto left_out = tuned_scalars_.lower_bound(options.scalar_count);
      left_out != tuned_scalars_.end()) {
    const ScalarDeclaration& scalar = declared[left_out->first];
    fail("{0} was tuned with {1}={2}, but the default is {3}; pass {1} to say which is meant",
         signature_->name, scalar.name, left_out->second, scalar.value);
  }
}

void Prepared::launch(std::span<const DLTensor* const> given,
                      const warpfold_launch_options& options) const {
  if (given.size() != operands_.size()) {
    fail("{} has {} tensors, not {}", signature_->name, operands_.size(), given.size());
  }
  for (std::size_t t = 0; t < given.size(); ++t) check_tensor(t, given[t]);
  check_scalars(options);
  check_memory(given, options);
  if (steps_.empty()) return;
  const LaunchQueue queue{
      options.stream, options.parallel_for != nullptr ? options.parallel_for : default_parallel_for,
      options.pool};
  if (index_check_) {
    index_check_->run(*signature_, given, {options.scalars, options.scalar_count}, queue);
  }

  std::array<std::uint64_t, kMaxArguments> slots;
  std::array<std::int64_t, kMaxArguments> offsets;
  const bool has_handles = place_->api == Api::opencl;
  for (std::size_t p = 0; p < parameters_.size(); ++p) {
    const auto [kind, item, dim, dtype, offset] = parameters_[p];
    slots[p] = slots_[p];
    offsets[p] = RawArguments::kNoPointer;
    if (has_handles && parameters_[p].is_pointer()) {
      const bool is_tensor = kind == Parameter::Kind::tensor;
      offsets[p] = static_cast<std::int64_t>(is_tensor ? origin_of(*given[item]) : slots_[p]);
      slots[p] = to_slot(is_tensor ? given[item]->data : options.scratch);
    } else if (kind == Parameter::Kind::tensor) {
      slots[p] = origin_of(*given[item]);
    } else if (kind == Parameter::Kind::scratch) {
      slots[p] += reinterpret_cast<std::uintptr_t>(options.scratch);
    } else if (kind == Parameter::Kind::scalar) {
      slots[p] = slot_as(dtype, std::cmp_less(item, options.scalar_count)
                                    ? options.scalars[item]
                                    : signature_->scalars[item].value);
    }
  }

  const Platform::Scope scope(*loaded_->platform, loaded_->ordinal);
  if (scope.context() != loaded_->context) {
    fail("the plan was prepared in another context of this device; prepare it again in this one");
  }
  for (const Step& step : steps_) {
    loaded_->code->start(step.dispatch, step.kernel,
                         {{slots.data(), slots_.size()}, sizes_, {offsets.data(), slots_.size()}},
                         queue);
  }
}

}  // namespace warpfold
