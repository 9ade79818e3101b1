#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <tuple>
#include <vector>
#include <warpfold/runtime.hpp>

#include "arrays.hpp"

// Runs a sequence of kernels in one call from Python. A Program says which kernels run on which
// memory, for all sizes. A Binding has all that depends on the sizes.
namespace warpfold::python {

// An element type, a shape, strides in elements, and an alignment in bytes.
using LayoutTuple =
    std::tuple<std::string, std::vector<std::int64_t>, std::vector<std::int64_t>, int>;
using DeviceTuple = std::pair<int, int>;  // DLPack's device type, and an ordinal.

// What a tensor must be like.
struct TensorForm {
  explicit TensorForm(const LayoutTuple& layout);
  bool admits(const DLTensor& tensor) const;

  DLDataType dtype;
  std::vector<std::int64_t> shape;
  std::vector<std::int64_t> strides;
  int alignment;
};

// A kernel that is prepared for some layouts, with the values of its scalars.
struct BoundKernel {
  BoundKernel(const runtime::Operator& op, DeviceTuple device,
              const std::vector<std::optional<LayoutTuple>>& layouts,
              const std::vector<std::pair<std::string, std::int64_t>>& dims,
              const std::optional<std::vector<std::int64_t>>& axes, std::vector<double> values);

  std::shared_ptr<const runtime::Plan> plan;
  std::vector<double> scalars;
};

struct Binding {
  Binding(DeviceTuple on, std::vector<BoundKernel> bound, std::vector<std::int64_t> values,
          const std::vector<LayoutTuple>& layouts);

  DLDevice device;
  std::vector<BoundKernel> kernels;
  std::vector<std::int64_t> numbers;  // Offsets and strides in bytes, and sizes.
  std::vector<TensorForm> forms;
  std::size_t scratch_bytes = 0;  // The most that any kernel needs.
};

class Program {
 public:
  // One of `run`'s tensors, and the number that is an offset into it.
  using Address = std::pair<std::size_t, std::size_t>;
  // Moves a step's last tensor by a position that is read when the step runs, which writes one
  // entry of a cache. It has the address of an i64, the numbers that are the axis's size and
  // stride, and whether a negative position counts from the end. It needs tensors on the CPU.
  using Scatter = std::tuple<Address, std::size_t, std::size_t, bool>;
  // A kernel, and an address for each of its tensors that is present.
  using Step = std::tuple<std::size_t, std::vector<Address>, std::optional<Scatter>>;

  // `forms` has the position of each tensor's form in the binding. The first tensor is workspace,
  // and has none. It holds the kernels' scratch memory from the offset that `scratch` numbers.
  Program(std::vector<Step> steps, std::vector<std::size_t> forms, std::size_t scratch)
      : steps_(std::move(steps)), forms_(std::move(forms)), scratch_(scratch) {}

  // Gives the position of a tensor that lacks its form, and then runs nothing; otherwise 0. If
  // `seconds` is a list, it gets the time that each step took on the host.
  std::size_t run(const Binding& binding, const nb::list& tensors, nb::handle seconds) const;

 private:
  void launch(const Step& step, const Binding& binding, const std::vector<std::byte*>& origins,
              runtime::LaunchOptions& options) const;

  std::vector<Step> steps_;
  std::vector<std::size_t> forms_;
  std::size_t scratch_;
};

void define_program(nb::module_& module);

}  // namespace warpfold::python
