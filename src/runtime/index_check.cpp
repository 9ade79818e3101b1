#include "runtime/index_check.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <type_traits>

#include "base/error.hpp"
#include "base/numbers.hpp"
#include "runtime/call.hpp"
#include "runtime/index_evaluator.hpp"

namespace warpfold {
namespace {

using Role = TensorDeclaration::Role;

IndexUses assume_uses(const Signature& signature) {
  using enum IndexUses::Operation;
  IndexUses assumed;
  const auto append = [&](IndexUses::Node node) {
    assumed.nodes.push_back(std::move(node));
    return static_cast<int>(assumed.nodes.size()) - 1;
  };
  for (int t = 0; t < std::ssize(signature.tensors); ++t) {
    if (signature.tensors[t].role != Role::index) continue;
    const IndexSet free = signature.tensors[t].index_set();
    IndexUses::Use use{append({load, {}, t, 0, free}), append({.number = 1})};
    for (int s = 0; s < std::ssize(signature.scalars); ++s) {
      if (!signature.scalars[s].integer) continue;
      const int differs = append({not_equal, {use.load, append({scalar, {}, s})}, 0, 0, free});
      use.followed = append({logical_and, {use.followed, differs}, 0, 0, free});
    }
    assumed.uses.push_back(use);
  }
  return assumed;
}

// Calls `work` with the tensor's origin, as a pointer to its integers.
template <typename Work>
auto with_integers(const DLTensor& tensor, const Work& work) {
  if (tensor.dtype.bits == 32)
    return work(reinterpret_cast<const std::int32_t*>(origin_of(tensor)));
  return work(reinterpret_cast<const std::int64_t*>(origin_of(tensor)));
}

// Whether `sign(i)` is negative for any i below `count`. It has no branch, so that it vectorises.
template <typename Sign>
bool any_negative(std::int64_t count, const LaunchQueue& queue, const Sign& sign) {
  constexpr std::int64_t kPiece = 1 << 16;
  std::atomic<bool> found = false;
  auto scan = [&](std::int64_t first, std::int64_t end) {
    decltype(sign(0)) bits = 0;
    const std::int64_t last = std::min(count, end * kPiece);
    for (std::int64_t i = first * kPiece; i < last; ++i) bits |= sign(i);
    if (bits < 0) found = true;
  };
  if (count <= kPiece) {
    scan(0, 1);
  } else {
    const auto body = [](void* work, std::int64_t first, std::int64_t end) {
      (*static_cast<decltype(scan)*>(work))(first, end);
    };
    queue.parallel_for(queue.pool, ceil_div(count, kPiece), body, &scan);
  }
  return found;
}

// Negative unless 0 <= value <= most, where `most` is at least -1.
template <typename Integer>
Integer sign_of_range(Integer value, Integer most) {
  using Bits = std::make_unsigned_t<Integer>;
  return value | static_cast<Integer>(static_cast<Bits>(most) - static_cast<Bits>(value));
}

// A fast, conservative scan of the memory that the tensor spans. False proves that every index is
// in range.
bool may_leave_range(const DLTensor& tensor, const Layout& layout, std::int64_t extent,
                     const LaunchQueue& queue) {
  const std::int64_t count = layout.bytes() / size_of(layout.dtype);
  if (count > layout.elements()) return true;  // Other data lies between its elements.
  return with_integers(tensor, [&]<typename Integer>(const Integer* origin) {
    const Integer* values = origin - layout.bytes_before() / size_of(layout.dtype);
    const auto most = static_cast<Integer>(
        std::min<std::int64_t>(extent - 1, std::numeric_limits<Integer>::max()));
    return any_negative(count, queue,
                        [=](std::int64_t i) { return sign_of_range(values[i], most); });
  });
}

// "label[1, 2] is 7", for the element at that offset from the origin.
std::string describe_element(const std::string& name, const DLTensor& tensor, const Layout& layout,
                             std::int64_t offset) {
  std::int64_t position = 0;
  while (offset_of(layout, position) != offset) ++position;
  Extents point = layout.shape;
  for (std::size_t a = point.size(); a-- > 0; position /= layout.shape[a]) {
    point[a] = position % layout.shape[a];
  }
  return fmt::format(
      "{}[{}] is {}", name, fmt::join(point, ", "),
      with_integers(tensor, [&](const auto* values) -> std::int64_t { return values[offset]; }));
}

// The position of the first offset that breaks the rule: start at 0, never decrease, end at
// `extent`.
template <typename Integer>
std::optional<std::int64_t> find_bad_offset(const Integer* offsets, std::int64_t last,
                                            std::int64_t extent, const LaunchQueue& queue) {
  const auto rises = [=](std::int64_t i) { return sign_of_range(offsets[i], offsets[i + 1]); };
  if (offsets[0] != 0) return 0;
  if (offsets[last] == extent && !any_negative(last, queue, rises)) return std::nullopt;
  std::int64_t i = std::min<std::int64_t>(1, last);
  while (i < last && offsets[i - 1] <= offsets[i] && offsets[i] <= extent) ++i;
  return i;
}

}  // namespace

std::unique_ptr<const IndexCheck> IndexCheck::make(const Signature& signature,
                                                   std::shared_ptr<const IndexUses> uses,
                                                   const Problem& problem) {
  const auto is_data = [](const TensorDeclaration& tensor) { return tensor.role == Role::data; };
  if (std::ranges::all_of(signature.tensors, is_data)) return nullptr;
  auto check = std::make_unique<IndexCheck>();
  check->problem_ = problem;
  check->assumed_ = uses == nullptr;
  check->uses_ = uses ? std::move(uses) : std::make_shared<IndexUses>(assume_uses(signature));
  return check;
}

void IndexCheck::run(const Signature& signature, std::span<const DLTensor* const> tensors,
                     std::span<const double> scalars, const LaunchQueue& queue) const {
  const auto element = [&](std::size_t t, std::int64_t offset) {
    return describe_element(signature.tensors[t].name, *tensors[t], problem_.tensors[t].layout,
                            offset);
  };
  for (std::size_t t = 0; t < tensors.size(); ++t) {
    if (signature.tensors[t].role != Role::offsets) continue;
    const int target = signature.tensors[t].target;
    const std::int64_t extent = problem_.extent(only(target));
    const std::optional<std::int64_t> bad = with_integers(*tensors[t], [&](const auto* offsets) {
      return find_bad_offset(offsets, tensors[t]->shape[0] - 1, extent, queue);
    });
    if (bad) {
      fail("{}, but offsets must rise from 0 to {}={} and never fall", element(t, *bad),
           signature.indices[target], extent);
    }
  }

  for (const IndexUses::Use& use : uses_->uses) {
    const int t = uses_->nodes[use.load].item;
    const int target = signature.tensors[t].target;
    const std::int64_t extent = problem_.extent(only(target));
    if (tensors[t] == nullptr ||
        !may_leave_range(*tensors[t], problem_.tensors[t].layout, extent, queue)) {
      continue;
    }
    if (const auto offset = find_followed({signature, problem_, tensors, scalars}, *uses_, use)) {
      fail("{}, which is out of range: it must be at least 0 and below {}={}{}",
           element(t, *offset), signature.indices[target], extent,
           assumed_ ? "; if the operator passes over it, export the bundle again" : "");
    }
  }
}

}  // namespace warpfold
