#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lowering/lower.hpp"
#include "measure/checker.hpp"
#include "schedule/spaces.hpp"

namespace warpfold::testing {

// A target, and the way to run its kernels with no GPU: the emulator for nvptx, rocm and cuda (by
// way of clang), and the real device for the CPU and OpenCL.
class Rig {
 public:
  // Throws InputError if the device is missing. With `on_gpu`, nothing is emulated.
  explicit Rig(std::string_view target, bool on_gpu = false);

  Target target;
  std::unique_ptr<Device> device;

  Bounds bounds() const;
  std::unique_ptr<Module> load(const ir::Program& program) const;

  // What is wrong with the program's results for the data's problem. Empty if nothing is.
  std::string fault(const ir::Program& program, const Oracle& data) const;

  // The outputs, for inputs in the order of the operator's.
  std::vector<Tensor> run(const OperatorSpace& space, const Config& config,
                          std::vector<Tensor> inputs) const;
};

// A built-in's name, or the text of an operator file.
Operator make_operator(std::string_view name_or_source);

// The first input is contiguous unless `request` has its layout.
Problem make_problem(const Operator& op, const Extents& shape, ProblemRequest request = {});

}  // namespace warpfold::testing
