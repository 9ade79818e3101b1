#include "call.hpp"

#include <cstring>
#include <functional>
#include <numeric>

#include "runtime/fork.hpp"

namespace warpfold::python {
namespace {

// Taking the GIL back from a busy thread can cost milliseconds, which a short kernel cannot repay.
constexpr std::int64_t kElementsWorthTheGil = 8192;

bool is_given(const nb::object& array) { return array.is_valid() && !array.is_none(); }

bool same(const char* a, const char* b) { return std::strcmp(a, b) == 0; }

std::int64_t elements(const DLTensor* tensor) {
  if (tensor == nullptr) return 0;
  return std::accumulate(tensor->shape, tensor->shape + tensor->ndim, std::int64_t{1},
                         std::multiplies());
}

// `pool` is torch_parallel_for, of PyTorch's stable C interface.
void on_torch_threads(void* pool, std::int64_t count,
                      void (*body)(void*, std::int64_t, std::int64_t), void* work) {
  using Body = void(std::int64_t, std::int64_t, void*);
  using ParallelFor = std::int32_t(std::int64_t, std::int64_t, std::int64_t, Body*, void*);
  auto part = [&](std::int64_t begin, std::int64_t end) { body(work, begin, end); };
  Body* const call = [](std::int64_t begin, std::int64_t end, void* context) {
    (*static_cast<decltype(part)*>(context))(begin, end);
  };
  // It fails only if the body throws, and kernels do not.
  reinterpret_cast<ParallelFor*>(pool)(0, count, 1, call, &part);
}

// After a fork, OpenMP would wait for threads that only the parent has.
bool can_use_threads_of(const Library& library) {
  return library.parallel_for != nullptr &&
         (fork_depth() == 0 || nb::cast<int>(library.thread_count()) == 1);
}

bool is_gpu(DLDevice device) {
  const DLDeviceType type = device.device_type;
  return type == kDLCUDA || type == kDLROCM || type == kDLCUDAManaged;
}

}  // namespace

void set_queue(const Library& library, DLDevice device, runtime::LaunchOptions& options) {
  if (is_gpu(device)) {
    options.stream = current_stream(library, device);
  } else if (can_use_threads_of(library)) {
    options.parallel_for = on_torch_threads;
    options.pool = library.parallel_for;
  }
}

std::string signature(const runtime::Operator& op) {
  std::string inputs;
  std::string outputs;
  for (std::size_t t = 0; t < op.tensor_count; ++t) {
    std::string& list = op.tensors[t]->output != 0 ? outputs : inputs;
    list += (list.empty() ? "" : ", ") + std::string(op.tensors[t]->name);
    if (op.tensors[t]->optional != 0) list += "=None";
  }
  for (std::size_t s = 0; s < op.scalar_count; ++s) {
    inputs += (s == 0 ? ", *, " : ", ") + std::string(op.scalars[s]->name) + "=" +
              nb::str("{:g}").format(op.scalars[s]->value).c_str();
  }
  return op.name + ("(" + inputs + ") -> " + outputs);
}

Call::Call(const runtime::Operator& op, const nb::args& inputs, const nb::kwargs& keywords)
    : op_(op) {
  while (input_count_ < op.tensor_count && op.tensors[input_count_]->output == 0) ++input_count_;
  arrays_.resize(op.tensor_count);
  tensors_.resize(op.tensor_count);
  views_.reserve(op.tensor_count + 1);  // With the scratch memory. No view may move.
  scalars_.resize(op.scalar_count);
  scalars_given_.resize(op.scalar_count);
  for (std::size_t s = 0; s < op.scalar_count; ++s) scalars_[s] = op.scalars[s]->value;

  if (inputs.size() > input_count_) misuse("too many arguments without a name");
  for (std::size_t t = 0; t < inputs.size(); ++t) arrays_[t] = inputs[t];
  for (const auto [name, value] : keywords) read_keyword(nb::cast<const char*>(name), value);

  for (std::size_t t = 0; t < op.tensor_count; ++t) {
    if (is_given(arrays_[t])) {
      view(t, t < input_count_ ? View::Use::read : View::Use::write);
    } else if (t < input_count_ && (t == 0 || op.tensors[t]->optional == 0)) {
      misuse(std::string("the input ") + op.tensors[t]->name + " is missing");
    }
  }
  library_ = &library_of(arrays_[0], op.tensors[0]->name);
}

Call::~Call() {
  if (!previous_device_) return;
  const nb::error_scope pending;
  try {
    library_->select_device(*previous_device_);
  } catch (nb::python_error& error) {
    error.discard_as_unraisable("restoring the current device");
  }
}

void Call::misuse(const std::string& cause) const {
  throw nb::type_error((signature(op_) + ": " + cause).c_str());
}

// The operator's own names come first, so that a new keyword of ours can break no call.
void Call::read_keyword(const char* name, nb::handle value) {
  for (std::size_t t = 0; t < input_count_; ++t) {
    if (!same(name, op_.tensors[t]->name)) continue;
    if (arrays_[t].is_valid()) misuse(name + std::string(" is given twice"));
    arrays_[t] = nb::borrow(value);
    return;
  }
  for (std::size_t s = 0; s < op_.scalar_count; ++s) {
    if (!same(name, op_.scalars[s]->name)) continue;
    if (!nb::try_cast(value, scalars_[s])) misuse(name + std::string(" must be a number"));
    scalars_given_[s] = true;
    return;
  }
  if (same(name, "axis")) return read_axis(value);
  if (same(name, "out")) return read_outputs(value);
  if (same(name, "dims")) return read_dims(value);
  misuse(std::string("unknown argument '") + name + "'; it also takes axis, dims and out");
}

void Call::read_axis(nb::handle value) {
  if (nb::isinstance<nb::str>(value) && same(nb::cast<const char*>(value), "all")) {
    options_.axis_count = WARPFOLD_ALL_AXES;
    return;
  }
  constexpr const char* kWanted = "axis must be an integer, a tuple of them, or 'all'";
  const auto add = [&](nb::handle axis) {
    if (!nb::try_cast(axis, axes_.emplace_back())) misuse(kWanted);
  };
  if (nb::isinstance<nb::tuple>(value) || nb::isinstance<nb::list>(value)) {
    for (const nb::handle axis : value) add(axis);
  } else {
    add(value);
  }
  if (axes_.empty()) misuse(kWanted);
  options_.axes = axes_.data();
  options_.axis_count = static_cast<int>(axes_.size());
}

void Call::read_dims(nb::handle value) {
  if (value.is_none()) return;
  constexpr const char* kWanted = "dims must be a dict of sizes, such as {'g': 32}";
  if (!nb::isinstance<nb::dict>(value)) misuse(kWanted);
  dims_holder_ = value.attr("copy")();  // It keeps the names alive.
  for (const auto [name, size] : nb::borrow<nb::dict>(dims_holder_)) {
    warpfold_dim& dim = dims_.emplace_back();
    if (!nb::isinstance<nb::str>(name) || !nb::try_cast(size, dim.size)) misuse(kWanted);
    dim.name = nb::cast<const char*>(name);
  }
  options_.dims = dims_.data();
  options_.dim_count = dims_.size();
}

void Call::read_outputs(nb::handle value) {
  if (value.is_none()) return;
  const std::size_t count = op_.tensor_count - input_count_;
  const bool several = nb::isinstance<nb::tuple>(value);
  if ((several ? nb::len(value) : 1) != count) {
    misuse("out must be a tuple with an array, or None, for each output");
  }
  for (std::size_t k = 0; k < count; ++k) {
    arrays_[input_count_ + k] = several ? nb::object(value[k]) : nb::borrow(value);
  }
}

void Call::view(std::size_t position, View::Use use) {
  tensors_[position] =
      views_.emplace_back(arrays_[position], op_.tensors[position]->name, use, &memory_).tensor();
}

bool Call::on_cpu() const { return !is_gpu(tensors_[0]->device); }

runtime::Plan Call::prepare() {
  if (!on_cpu() && !library_->select_device.is_none()) {
    const int device = tensors_[0]->device.device_id;
    const int previous = nb::cast<int>(library_->select_device(device));
    if (previous != device) previous_device_ = previous;
  }
  return {op_, {tensors_.data(), tensors_.size()}, options_};
}

nb::object Call::launch(const runtime::Plan& plan) {
  std::int64_t work = 0;
  for (std::size_t t = 0; t < op_.tensor_count; ++t) {
    if (t >= input_count_ && !is_given(arrays_[t])) {
      arrays_[t] = allocate(*library_, arrays_[0], *tensors_[0], *plan->tensors[t]);
      view(t, View::Use::fresh);
    }
    work = std::max(work, elements(tensors_[t]));
  }

  runtime::LaunchOptions options;
  options.scalars = scalars_.data();
  options.scalar_count = scalars_.size();
  // The list ends before the first that is required and missing, which the runtime then names.
  for (std::size_t s = 0; plan->required_scalars != nullptr && s < options.scalar_count; ++s) {
    if (plan->required_scalars[s] != 0 && !scalars_given_[s]) options.scalar_count = s;
  }
  // On a GPU it is freed before the kernel ends, which the libraries allow on the current stream.
  if (auto bytes = static_cast<std::int64_t>(plan->scratch_bytes); bytes != 0) {
    const DLTensor wanted{
        .device = tensors_[0]->device, .ndim = 1, .dtype = {kDLUInt, 8, 1}, .shape = &bytes};
    const nb::object array = allocate(*library_, arrays_[0], *tensors_[0], wanted);
    const DLTensor* scratch =
        views_.emplace_back(array, "scratch", View::Use::fresh, &memory_).tensor();
    options.scratch = static_cast<std::byte*>(scratch->data) + scratch->byte_offset;
    options.scratch_bytes = plan->scratch_bytes;
  }
  set_queue(*library_, tensors_[0]->device, options);

  {
    // A launch on a GPU waits if the queue is full.
    std::optional<nb::gil_scoped_release> released;
    if (work >= kElementsWorthTheGil || !on_cpu()) released.emplace();
    plan.launch({tensors_.data(), tensors_.size()}, options);
  }

  if (op_.tensor_count == input_count_ + 1) return arrays_.back();
  nb::list outputs;
  for (std::size_t t = input_count_; t < op_.tensor_count; ++t) outputs.append(arrays_[t]);
  return nb::tuple(outputs);
}

}  // namespace warpfold::python
