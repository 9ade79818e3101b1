// warpfold._runtime: the operators of a bundle, as Python functions.

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <memory>

#include "call.hpp"
#include "program.hpp"

namespace warpfold::python {
namespace {

struct Operator {
  std::shared_ptr<const runtime::Bundle> bundle;
  const runtime::Operator* op;
};

nb::list open_operators(const nb::bytes& path) {
  const auto bundle = std::make_shared<const runtime::Bundle>(path.c_str());
  nb::list operators;
  for (const runtime::Operator* op : bundle->operators()) operators.append(Operator{bundle, op});
  return operators;
}

nb::object run(const Operator& self, const nb::args& inputs, const nb::kwargs& keywords) {
  Call call(*self.op, inputs, keywords);
  return call.launch(call.prepare());
}

nb::object describe(const Operator& self, const nb::args& inputs, const nb::kwargs& keywords) {
  const runtime::Plan plan = Call(*self.op, inputs, keywords).prepare();
  const char* match = plan->match == WARPFOLD_EXACT     ? "exact"
                      : plan->match == WARPFOLD_NEAREST ? "nearest"
                                                        : "default";
  return nb::module_::import_("warpfold._results")
      .attr("from_plan")(plan->config, match, plan->time_us, plan->label, plan->device,
                         plan->batch_invariant != 0);
}

BoundKernel bind_kernel(const Operator& self, DeviceTuple device,
                        const std::vector<std::optional<LayoutTuple>>& layouts,
                        const std::vector<std::pair<std::string, std::int64_t>>& dims,
                        const std::optional<std::vector<std::int64_t>>& axes,
                        std::vector<double> scalars) {
  return {*self.op, device, layouts, dims, axes, std::move(scalars)};
}

void translate(const std::exception_ptr& thrown, void* /*unused*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const runtime::Error& error) {
    const warpfold_status status = error.status();
    const bool input = status == WARPFOLD_BAD_ARGUMENT || status == WARPFOLD_BAD_BUNDLE;
    set_error(input                          ? "InputError"
              : status == WARPFOLD_NO_KERNEL ? "NoKernelError"
                                             : "Error",
              error.what());
  }
}

}  // namespace

NB_MODULE(_runtime, module) {
  // The latest bundle of each path lasts to the end of the process.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate);
  nb::class_<Operator>(module, "Operator", "An operator of a bundle. Call it on arrays.")
      .def("__call__", run)
      .def("lookup", describe, "The kernel that a call with these arguments would run.")
      .def_prop_ro("name", [](const Operator& self) { return self.op->name; })
      .def("__repr__",
           [](const Operator& self) { return "<warpfold.Operator " + signature(*self.op) + ">"; });
  module.attr("__version__") = WARPFOLD_VERSION;
  module.def("open_operators", open_operators);
  module.def("padding", padding);
  define_program(module);
  module.def("bind_kernel", bind_kernel, nb::arg(), nb::arg(), nb::arg(), nb::arg(),
             nb::arg().none(), nb::arg());
}

}  // namespace warpfold::python
