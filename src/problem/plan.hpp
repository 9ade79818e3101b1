#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "problem/launch_form.hpp"
#include "problem/problem.hpp"
#include "problem/sharing.hpp"

// The launch plan: everything needed to run a schedule's compiled kernels, and the guard that says
// which problems they are right for. The tuner and the runtime both launch from it.
namespace warpfold {

// A count that depends on the problem's sizes, such as a grid size. It is the product of ceil(size
// / step) over `factors`, divided by `per_block` and rounded up, times `multiplier`.
struct CountFormula {
  struct Factor {
    int dim = 0;
    std::int64_t step = 1;
  };
  std::vector<Factor> factors;
  std::int64_t per_block = 1;
  std::int64_t multiplier = 1;
  std::int64_t cap = 0;  // If not 0, the count is at most this; the kernel loops over the rest.

  std::int64_t evaluate(const Problem& problem) const;
};

// Every kernel of a plan takes the same parameters.
struct Parameter {
  enum class Kind { tensor, scratch, size, stride, scalar, constant };
  Kind kind = Kind::tensor;
  int item = 0;              // Which tensor, scratch buffer, scalar or constant.
  int dim = 0;               // For a size or a stride.
  DType dtype = DType::f32;  // The value's type, or that of the elements pointed at.
  int offset = 0;            // In the packed arguments of a GPU kernel, in bytes.

  bool is_pointer() const { return kind == Kind::tensor || kind == Kind::scratch; }
  int bytes() const { return is_pointer() ? 8 : size_of(dtype); }
};

struct Launch {
  std::string kernel;
  CountFormula blocks;
  int threads = 1;
  int cluster = 1;
  int shared_bytes = 0;  // Dynamic shared memory.
  // Their sum estimates the time on one CPU thread, in units of copying one element. With none, it
  // is the problem's largest_offset.
  std::vector<CountFormula> work;
  LaunchForm form;
};

// The sizes, types, strides and alignments that a problem must have for a plan's kernels to be
// right.
struct Guard {
  struct Size {
    int index = 0;
    std::int64_t least = 0;
    std::int64_t most = 0;
  };
  struct Stride {
    std::int64_t value = 0;
    std::optional<int> parameter;  // If set, it must equal that parameter instead of `value`.
    std::int64_t multiple = 1;     // It must be a multiple of this, which keeps vectors aligned.
  };
  struct Operand {
    bool present = true;
    DType dtype = DType::f32;
    int alignment = 1;
    std::vector<Stride> strides;
  };
  std::vector<Size> sizes;
  std::vector<Operand> tensors;
  // The limit on largest_offset, which the kernels' offset type sets.
  std::int64_t most_elements = 0;
};

// Allows running in place: the output may have the same address and strides as the input.
struct Alias {
  int output = 0;
  int input = 0;

  bool operator==(const Alias&) const = default;
};

// How to run the kernels of one schedule, as plain data that needs no compiler.
struct Plan {
  std::vector<Parameter> parameters;
  std::vector<CountFormula> scratch;  // The bytes of each scratch buffer.
  std::vector<Launch> launches;
  Guard guard;
  std::vector<Alias> aliases;  // No other output may overlap any tensor.
  // Outputs that the kernels update in place, so that each must start as its input.
  std::vector<Alias> updates;
  std::vector<std::uint64_t> constants;  // The bits of each, in the low bytes.

  // Why the plan cannot run this problem, if it cannot.
  std::optional<std::string> refusal(const Problem& problem) const;

  // The scratch buffers lie one after another in one allocation. With `buffer` equal to their
  // number, this returns the allocation's size.
  std::int64_t scratch_offset(const Problem& problem, std::size_t buffer) const;
  std::int64_t scratch_bytes(const Problem& problem) const {
    return scratch_offset(problem, scratch.size());
  }
};

// The most elements that any loop nest visits, or that any tensor spans in memory.
std::int64_t largest_offset(const Problem& problem);

}  // namespace warpfold
