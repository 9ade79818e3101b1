#include "runtime/index_evaluator.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <functional>
#include <limits>
#include <memory_resource>
#include <ranges>
#include <stdexcept>
#include <utility>

#include "problem/integer_operators.hpp"
#include "runtime/call.hpp"

namespace warpfold {
namespace {

using Node = IndexUses::Node;

constexpr int kIndices = std::numeric_limits<IndexSet>::digits;
constexpr double kInfinity = std::numeric_limits<double>::infinity();

double truth(bool value) { return value ? 1 : 0; }

// NaN propagates, as it does in a kernel.
double combine(IndexUses::Operation operation, double a, double b) {
  using enum IndexUses::Operation;
  switch (operation) {
    case add:
    case reduce_sum: return a + b;
    case subtract: return a - b;
    case multiply: return a * b;
    case divide: return a / b;
    // A position is an integer, for which a division by zero gives 0.
    case floor_divide: return b == 0 ? 0 : warpfold::floor_divide(a, b);
    case modulo: return b == 0 ? 0 : warpfold::modulo(a, b);
    case shift_left: return on_integers(a, b, warpfold::shift_left);
    case shift_right: return on_integers(a, b, warpfold::shift_right);
    case bit_and: return on_integers(a, b, std::bit_and());
    case bit_or: return on_integers(a, b, std::bit_or());
    case bit_xor: return on_integers(a, b, std::bit_xor());
    case min:
    case reduce_min: return std::isnan(a) || a < b ? a : b;
    case max:
    case reduce_max: return std::isnan(a) || a > b ? a : b;
    case less: return truth(a < b);
    case less_equal: return truth(a <= b);
    case equal: return truth(a == b);
    case not_equal: return truth(a != b);
    default: throw std::logic_error("this operation does not take two values");
  }
}

// Evaluates nodes at one point of the index space at a time. A node's value is cached until one of
// its indices changes.
class Evaluator {
 public:
  Evaluator(const HostArguments& arguments, const std::vector<Node>& nodes)
      : a_(arguments), nodes_(nodes), known_(nodes.size(), &memory_) {
    for (int i = 0; i < std::ssize(a_.signature.indices); ++i) {
      extents_[i] = a_.problem.extent(only(i));
    }
    for (int t = 0; t < std::ssize(a_.tensors); ++t) {
      const TensorDeclaration& tensor = a_.signature.tensors[t];
      if (tensor.role == TensorDeclaration::Role::offsets) {
        segments_ = {t, tensor.indices.front(), tensor.target};
      }
    }
  }

  std::optional<std::int64_t> find_followed(const IndexUses::Use& use) {
    const Node& node = nodes_[use.load];
    const std::int64_t extent = extents_[a_.signature.tensors[node.item].target];
    std::optional<std::int64_t> found;
    any_point(node.free, is_tied(node.free), [&] {
      const std::optional<std::int64_t> offset = locate(node);
      if (!offset) return false;
      const std::int64_t position = integer_at(node.item, *offset);
      if ((position >= 0 && position < extent) || value(use.followed) == 0) return false;
      found = offset;
      return true;
    });
    return found;
  }

 private:
  struct Known {
    double value = 0;
    std::int64_t time = 0;  // 0: never computed.
  };
  struct Segments {
    int tensor = 0;
    int row = 0;
    int member = 0;
  };

  // Whether a loop runs over both the segments and their members, which the offsets then link.
  bool is_tied(IndexSet loop) const {
    return segments_.row != segments_.member && contains(loop, segments_.row) &&
           contains(loop, segments_.member);
  }

  void move(int index, std::int64_t position) {
    point_[index] = position;
    moved_[index] = ++time_;
  }

  // Calls `visit` at each point of `indices` until it returns true. Returns whether it did.
  template <typename Visit>
  bool any_point(IndexSet indices, bool tied, const Visit& visit) {
    if (indices == 0) return visit();
    const int index =
        tied && contains(indices, segments_.row) ? segments_.row : std::countr_zero(indices);
    const auto offset = [&](std::int64_t row) { return integer_at(segments_.tensor, row); };
    std::int64_t first = 0;
    std::int64_t end = extents_[index];
    if (tied && index == segments_.member) {
      first = offset(point_[segments_.row]);
      end = offset(point_[segments_.row] + 1);
    } else if (tied && index == segments_.row && !contains(indices, segments_.member)) {
      end = *std::ranges::upper_bound(std::views::iota(first, end + 1), point_[segments_.member],
                                      {}, offset);
      first = end - 1;
    }
    const IndexSet inner = indices & ~only(index);
    const std::int64_t before = point_[index];
    bool found = false;
    for (; first < end && !found; ++first) {
      move(index, first);
      found = inner == 0 ? visit() : any_point(inner, tied, visit);
    }
    move(index, before);
    return found;
  }

  double value(int id) {
    const Node& node = nodes_[id];
    bool stale = known_[id].time == 0;
    for (IndexSet rest = node.free; rest != 0; rest &= rest - 1) {
      stale = stale || moved_[std::countr_zero(rest)] > known_[id].time;
    }
    if (stale) known_[id] = {compute(node), time_};
    return known_[id].value;
  }

  double compute(const Node& node) {
    const auto operand = [&](int k) { return value(node.operands[k]); };
    using enum IndexUses::Operation;
    switch (node.operation) {
      case number: return node.number;
      case scalar:
        return std::cmp_less(node.item, a_.scalars.size()) ? a_.scalars[node.item]
                                                           : a_.signature.scalars[node.item].value;
      case index: return static_cast<double>(point_[node.item]);
      case size: return static_cast<double>(extents_[node.item]);
      case load: return read(node);
      case negate: return -operand(0);
      case abs: return std::abs(operand(0));
      case truncate: return std::trunc(operand(0));
      case floor: return std::floor(operand(0));
      case round: return std::rint(operand(0));
      case logical_not: return truth(operand(0) == 0);
      case logical_and: return truth(operand(0) != 0 && operand(1) != 0);
      case logical_or: return truth(operand(0) != 0 || operand(1) != 0);
      case select: return operand(operand(0) != 0 ? 1 : 2);
      case reduce_any:
        return truth(
            any_point(node.over, is_tied(node.free | node.over), [&] { return operand(0) != 0; }));
      case reduce_sum: return reduce(node, 0);
      case reduce_min: return reduce(node, kInfinity);
      case reduce_max: return reduce(node, -kInfinity);
      default: return combine(node.operation, operand(0), operand(1));
    }
  }

  double reduce(const Node& node, double result) {
    any_point(node.over, is_tied(node.free | node.over), [&] {
      result = combine(node.operation, result, value(node.operands[0]));
      return false;
    });
    return result;
  }

  double read(const Node& node) {
    const DLTensor* tensor = a_.tensors[node.item];
    if (tensor == nullptr) return a_.signature.tensors[node.item].fallback.value_or(0);
    const std::optional<std::int64_t> offset = locate(node);
    if (!offset) return 0;
    const DType dtype = a_.problem.tensors[node.item].layout.dtype;
    return read_element<double>(
        dtype, reinterpret_cast<const std::byte*>(origin_of(*tensor)) + *offset * size_of(dtype));
  }

  // The offset of the element that a load reads. None if it is a gather that is out of range.
  std::optional<std::int64_t> locate(const Node& node) {
    const Extents& strides = a_.problem.tensors[node.item].strides;
    std::int64_t offset = 0;
    for (const int own : a_.signature.tensors[node.item].indices) {
      std::int64_t position = point_[own];
      if (const auto at = std::ranges::find(node.gathered, own); at != node.gathered.end()) {
        const double picked = value(node.operands[at - node.gathered.begin()]);
        const bool inside = picked >= 0 && picked < static_cast<double>(extents_[own]);
        if (!inside) return std::nullopt;
        position = static_cast<std::int64_t>(picked);
      }
      for (std::size_t d = strides.size(); position != 0 && d-- > 0;) {
        const Dim& dim = a_.problem.dims[d];
        if (dim.index != own) continue;
        const std::int64_t outer = position < dim.size ? 0 : position / dim.size;
        offset += (position - outer * dim.size) * strides[d];
        position = outer;
      }
    }
    return offset;
  }

  std::int64_t integer_at(int t, std::int64_t offset) const {
    const std::uintptr_t origin = origin_of(*a_.tensors[t]);
    if (a_.tensors[t]->dtype.bits == 32)
      return reinterpret_cast<const std::int32_t*>(origin)[offset];
    return reinterpret_cast<const std::int64_t*>(origin)[offset];
  }

  const HostArguments& a_;
  const std::vector<Node>& nodes_;
  Segments segments_;  // `row == member` if the operator has no segments.
  std::array<std::int64_t, kIndices> extents_{};
  std::array<std::int64_t, kIndices> point_{};  // Each index's position, in C order of its dims.
  std::array<std::int64_t, kIndices> moved_{};  // When each index last changed, by `time_`.
  std::int64_t time_ = 1;
  std::array<std::byte, 4096> stack_;
  std::pmr::monotonic_buffer_resource memory_{stack_.data(), stack_.size()};
  std::pmr::vector<Known> known_;
};

}  // namespace

std::optional<std::int64_t> find_followed(const HostArguments& arguments, const IndexUses& uses,
                                          const IndexUses::Use& use) {
  return Evaluator(arguments, uses.nodes).find_followed(use);
}

}  // namespace warpfold
