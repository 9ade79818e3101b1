#include "program.hpp"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <array>
#include <bit>
#include <chrono>
#include <cstring>

#include "call.hpp"
#include "operator/operator.hpp"
#include "problem/text.hpp"
#include "runtime/call.hpp"

namespace warpfold::python {
namespace {

DLDevice to_device(DeviceTuple device) {
  return {static_cast<DLDeviceType>(device.first), device.second};
}

std::byte* address_of(Program::Address address, const Binding& binding,
                      const std::vector<std::byte*>& origins) {
  return origins.at(address.first) + binding.numbers.at(address.second);
}

std::int64_t scatter_offset(const Program::Scatter& scatter, const Binding& binding,
                            const std::vector<std::byte*>& origins) {
  const auto& [address, size_number, stride_number, wraps] = scatter;
  const std::int64_t size = binding.numbers.at(size_number);
  std::int64_t position = 0;
  std::memcpy(&position, address_of(address, binding, origins), sizeof position);
  if (position >= size || position < (wraps ? -size : 0)) {
    throw nb::index_error(("index " + std::to_string(position) +
                           " is out of bounds for an axis of size " + std::to_string(size))
                              .c_str());
  }
  return (position < 0 ? position + size : position) * binding.numbers.at(stride_number);
}

}  // namespace

TensorForm::TensorForm(const LayoutTuple& layout)
    : dtype(to_dlpack(parse_dtype(std::get<0>(layout)))),
      shape(std::get<1>(layout)),
      strides(std::get<2>(layout)),
      alignment(std::get<3>(layout)) {
  if (shape.size() != strides.size()) throw nb::value_error("each axis needs a stride");
}

bool TensorForm::admits(const DLTensor& tensor) const {
  if (std::bit_cast<std::uint32_t>(tensor.dtype) != std::bit_cast<std::uint32_t>(dtype) ||
      tensor.ndim != std::ssize(shape) || tensor.data == nullptr ||
      alignment_of(tensor) < alignment) {
    return false;
  }
  std::int64_t dense = 1;
  for (int axis = tensor.ndim; axis-- > 0; dense *= shape[axis]) {
    const std::int64_t stride = tensor.strides != nullptr ? tensor.strides[axis] : dense;
    if (tensor.shape[axis] != shape[axis] || (stride != strides[axis] && shape[axis] != 1))
      return false;
  }
  return true;
}

BoundKernel::BoundKernel(const runtime::Operator& op, DeviceTuple device,
                         const std::vector<std::optional<LayoutTuple>>& layouts,
                         const std::vector<std::pair<std::string, std::int64_t>>& dims,
                         const std::optional<std::vector<std::int64_t>>& axes,
                         std::vector<double> values)
    : scalars(std::move(values)) {
  std::vector<TensorForm> forms;
  std::vector<DLTensor> described;
  std::vector<const DLTensor*> tensors;
  forms.reserve(layouts.size());
  described.reserve(layouts.size());
  for (const std::optional<LayoutTuple>& layout : layouts) {
    if (!layout) {
      tensors.push_back(nullptr);
      continue;
    }
    TensorForm& form = forms.emplace_back(*layout);
    // Preparing looks at an address only for its alignment.
    described.push_back({.data = reinterpret_cast<void*>(std::intptr_t{form.alignment}),
                         .device = to_device(device),
                         .ndim = static_cast<int>(form.shape.size()),
                         .dtype = form.dtype,
                         .shape = form.shape.data(),
                         .strides = form.strides.data()});
    tensors.push_back(&described.back());
  }
  std::vector<warpfold_dim> sizes;
  for (const auto& [name, size] : dims) sizes.push_back({name.c_str(), size});
  runtime::PrepareOptions options;
  options.dims = sizes.data();
  options.dim_count = sizes.size();
  if (axes) {
    options.axes = axes->data();
    options.axis_count = axes->empty() ? WARPFOLD_ALL_AXES : static_cast<int>(axes->size());
  }
  plan = std::make_shared<const runtime::Plan>(op, tensors, options);
}

Binding::Binding(DeviceTuple on, std::vector<BoundKernel> bound, std::vector<std::int64_t> values,
                 const std::vector<LayoutTuple>& layouts)
    : device(to_device(on)),
      kernels(std::move(bound)),
      numbers(std::move(values)),
      forms(layouts.begin(), layouts.end()) {
  for (const BoundKernel& kernel : kernels)
    scratch_bytes = std::max(scratch_bytes, (*kernel.plan)->scratch_bytes);
}

void Program::launch(const Step& step, const Binding& binding,
                     const std::vector<std::byte*>& origins,
                     runtime::LaunchOptions& options) const {
  const auto& [number, addresses, scatter] = step;
  const BoundKernel& kernel = binding.kernels.at(number);
  const runtime::Plan& plan = *kernel.plan;
  std::array<DLTensor, kMaxTensors> described;
  std::array<const DLTensor*, kMaxTensors> tensors;
  std::size_t present = 0;
  for (std::size_t t = 0; t < plan->tensor_count; ++t) {
    tensors.at(t) = nullptr;
    if (plan->tensors[t] == nullptr) continue;
    described[t] = *plan->tensors[t];
    described[t].data = address_of(addresses.at(present++), binding, origins);
    tensors[t] = &described[t];
  }
  if (scatter) {
    void*& data = described[plan->tensor_count - 1].data;
    data = static_cast<std::byte*>(data) + scatter_offset(*scatter, binding, origins);
  }
  options.scalars = kernel.scalars.data();
  options.scalar_count = kernel.scalars.size();
  plan.launch({tensors.data(), plan->tensor_count}, options);
}

std::size_t Program::run(const Binding& binding, const nb::list& tensors,
                         nb::handle seconds) const {
  if (tensors.size() != forms_.size() + 1) throw nb::value_error("a tensor is missing");
  std::vector<std::byte*> origins;
  origins.reserve(tensors.size());
  std::pmr::monotonic_buffer_resource memory;
  for (const nb::handle tensor : tensors) {
    const View view(tensor, "a tensor", View::Use::fresh, &memory);
    const DLTensor& described = *view.tensor();
    if (const std::size_t t = origins.size();
        t > 0 && (!binding.forms.at(forms_[t - 1]).admits(described) ||
                  place_of(described.device) != place_of(binding.device))) {
      return t;
    }
    origins.push_back(reinterpret_cast<std::byte*>(origin_of(described)));
  }

  runtime::LaunchOptions options;
  options.scratch = address_of({0, scratch_}, binding, origins);
  options.scratch_bytes = binding.scratch_bytes;
  set_queue(library_of(tensors[0], "the workspace"), binding.device, options);
  using Clock = std::chrono::steady_clock;
  std::vector<Clock::duration> times;
  const bool timed = !seconds.is_none();
  {
    const nb::gil_scoped_release released;
    for (const Step& step : steps_) {
      const Clock::time_point start = timed ? Clock::now() : Clock::time_point();
      launch(step, binding, origins, options);
      if (timed) times.push_back(Clock::now() - start);
    }
  }
  for (const std::chrono::duration<double> time : times)
    nb::cast<nb::list>(seconds).append(time.count());
  return 0;
}

void define_program(nb::module_& module) {
  nb::class_<BoundKernel>(module, "BoundKernel")
      .def_prop_ro("config", [](const BoundKernel& self) { return (*self.plan)->config; })
      .def_prop_ro("tuned",
                   [](const BoundKernel& self) { return (*self.plan)->match != WARPFOLD_DEFAULT; });
  nb::class_<Binding>(module, "Binding")
      .def(nb::init<DeviceTuple, std::vector<BoundKernel>, std::vector<std::int64_t>,
                    const std::vector<LayoutTuple>&>())
      .def_ro("scratch_bytes", &Binding::scratch_bytes);
  nb::class_<Program>(module, "Program")
      .def(nb::init<std::vector<Program::Step>, std::vector<std::size_t>, std::size_t>())
      .def("run", &Program::run, nb::arg(), nb::arg(), nb::arg().none());
}

}  // namespace warpfold::python
