#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <warpfold/runtime.hpp>

#include "arrays.hpp"

namespace warpfold::python {

// "layer_norm(x, weight=None, bias=None, *, eps=1e-05) -> y"
std::string signature(const runtime::Operator& op);

// Makes a launch use the library's current stream on that device or, for the CPU, its threads.
void set_queue(const Library& library, DLDevice device, runtime::LaunchOptions& options);

// One call of an operator: Python's arguments, read, and the plan for them.
class Call {
 public:
  Call(const runtime::Operator& op, const nb::args& inputs, const nb::kwargs& keywords);
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call();

  runtime::Plan prepare();
  // Gives the output, or a tuple of several.
  nb::object launch(const runtime::Plan& plan);

 private:
  [[noreturn]] void misuse(const std::string& cause) const;
  void read_keyword(const char* name, nb::handle value);
  void read_axis(nb::handle value);
  void read_dims(nb::handle value);
  void read_outputs(nb::handle value);
  void view(std::size_t position, View::Use use);
  bool on_cpu() const;

  // An ordinary call allocates nothing.
  std::array<std::byte, 2048> stack_;
  std::pmr::monotonic_buffer_resource memory_{stack_.data(), stack_.size()};

  const runtime::Operator& op_;
  std::size_t input_count_ = 0;
  std::pmr::vector<nb::object> arrays_{&memory_};  // Null or None where there is none.
  std::pmr::vector<View> views_{&memory_};
  std::pmr::vector<const DLTensor*> tensors_{&memory_};
  std::pmr::vector<double> scalars_{&memory_};
  std::pmr::vector<bool> scalars_given_ = std::pmr::vector<bool>(&memory_);
  std::pmr::vector<std::int64_t> axes_{&memory_};
  std::pmr::vector<warpfold_dim> dims_{&memory_};
  nb::object dims_holder_;
  runtime::PrepareOptions options_;
  const Library* library_ = nullptr;  // The first input's.
  std::optional<int> previous_device_;
};

}  // namespace warpfold::python
