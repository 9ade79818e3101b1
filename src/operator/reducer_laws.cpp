#include "operator/reducer_laws.hpp"

#include <fmt/format.h>

#include <bit>

#include "base/error.hpp"
#include "base/numbers.hpp"
#include "operator/reference/rows.hpp"
#include "operator/reference/scan.hpp"
#include "operator/reference/tuple_reduction.hpp"

namespace warpfold {
namespace {

using namespace reference;
using Real = long double;
using Tuple = std::vector<Estimate<Real>>;
using Role = TensorDeclaration::Role;

constexpr int kLoopPoints = 256;  // In the largest loop nest of a sample, at most.
constexpr int kTriples = 48;      // For each sample of the inputs.
constexpr int kPartials = 8;      // Likewise.

// The magnitudes of the random inputs. Whole numbers produce ties, and counter-examples that are
// easy to read. The range is wide, since a reducer may clamp at any magnitude.
struct Scale {
  double size;
  bool whole;
};
constexpr std::array<Scale, 7> kScales = {
    {{3, true}, {20, true}, {1, false}, {0.001, false}, {300, false}, {3e4, true}, {1e9, false}}};

// A small problem in the same types, with one dim for each index.
Problem shrink(const Signature& signature, const Problem& problem) {
  int deepest = 1;
  for (const IndexSet nest : signature.nests) deepest = std::max(deepest, std::popcount(nest));
  const auto size =
      std::clamp<std::int64_t>(std::llround(std::pow(kLoopPoints, 1.0 / deepest)), 2, 16);
  Problem small{.dtype = problem.dtype, .scalars = problem.scalars, .nests = signature.nests};
  for (int index = 0; index < std::ssize(signature.indices); ++index)
    small.dims.push_back({index, size});
  for (const TensorDeclaration& declared : signature.tensors) {
    BoundTensor tensor = problem.tensors[small.tensors.size()];
    const Extents shape(declared.indices.size(), declared.role == Role::offsets ? size + 1 : size);
    tensor.layout = contiguous(tensor.layout.dtype, shape);
    tensor.strides.assign(small.dims.size(), 0);
    for (std::size_t k = 0; k < shape.size(); ++k)
      tensor.strides[declared.indices[k]] = tensor.layout.strides[k];
    small.tensors.push_back(std::move(tensor));
  }
  return small;
}

// Random inputs. If there are segments, the first one has all the elements.
std::vector<Tensor> draw_inputs(const Signature& signature, const Problem& problem, Scale scale,
                                Random& random) {
  std::vector<Tensor> tensors;
  const std::int64_t extent = problem.dims.empty() ? 1 : problem.dims.front().size;
  for (const TensorDeclaration& declared : signature.tensors) {
    Tensor& tensor = tensors.emplace_back(problem.tensors[tensors.size()].layout);
    const DType type = tensor.layout.dtype;
    const double size = type == DType::f16 ? std::min(scale.size, 6e4) : scale.size;
    for (std::int64_t i = 0; i < tensor.layout.elements() && !declared.output; ++i) {
      const double value = size * (static_cast<double>(random.below(2001)) / 1000 - 1);
      tensor.set(i, declared.role == Role::offsets ? std::min<std::int64_t>(i, 1) * extent
                    : declared.role == Role::index ? random.below(extent)
                    : type == DType::boolean       ? value > 0
                    : scale.whole                  ? std::round(value)
                                                   : value);
    }
  }
  return tensors;
}

std::string spell(const Tuple& tuple) {
  std::vector<std::string> parts;
  for (const auto [value, error] : tuple)
    parts.push_back(fmt::format("{:.9g}", static_cast<double>(value)));
  return parts.size() == 1 ? parts[0] : fmt::format("({})", fmt::join(parts, ", "));
}

bool is_finite(const Tuple& tuple) {
  return std::ranges::all_of(tuple, [](auto x) { return std::isfinite(x.value); });
}

// Whether they differ by more than rounding can explain.
bool differ(const Tuple& a, const Tuple& b) {
  return !std::ranges::equal(a, b, [](auto x, auto y) {
    const Real slack = 2 * (x.error + y.error);
    return x.value == y.value || (std::isnan(x.value) && std::isnan(y.value)) ||
           std::isinf(slack) || std::abs(x.value - y.value) <= slack;
  });
}

class Laws {
 public:
  Laws(const Context<Real>& context, const Node& use)
      : c_(context),
        use_(use),
        combiner_(c_.op, c_.problem, c_.types, c_.op.combinations[use.item]),
        identity_(combiner_.identity()) {}

  // Only tuples that can arise are tried: one row's terms, and what the reducer makes of them.
  void check(Random& random) {
    std::vector<Tuple> tuples = first_row();
    const auto any = [&] { return tuples[random.below(tuples.size())]; };
    check_identity(identity_);
    std::vector<Tuple> tried;
    for (int k = 0; k < kTriples && !tuples.empty(); ++k) {
      const std::array triple = {any(), any(), any()};
      tried.push_back(triple[0]);
      check_commutes(triple[0], triple[1]);
      check_associates(triple[0], triple[1], triple[2]);
      if (k < kTriples - 2 * kPartials || k >= kTriples - kPartials) continue;
      if (Tuple partial = combine(triple[0], triple[1]); is_finite(partial))
        tuples.insert(tuples.end(), 2, partial);
    }
    // Last, since no other identity would mend a reducer that breaks the laws above.
    for (const Tuple& tuple : tried) check_identity(tuple);
  }

 private:
  std::vector<Tuple> first_row() const {
    std::vector<int> dims = c_.problem.dims_of(c_.loops(use_.free | use_.over) & ~use_.over);
    for (const int d : c_.problem.dims_of(use_.over)) dims.push_back(d);
    const auto count =
        static_cast<int>(std::min<std::int64_t>(kStrip, c_.problem.extent(use_.over)));
    Walk<Real> walk(c_, use_.operands, dims);
    walk.evaluate(0, count);
    std::vector<Tuple> terms(count);
    for (std::size_t part = 0; part < identity_.size(); ++part) {
      const DType type = c_.types[c_.op.combinations[use_.item].left[part]].result;
      const Strip<Real>& values = walk.values(use_.operands[part], type);
      for (int i = 0; i < count; ++i) terms[i].push_back(values[i]);
    }
    // Whether NaN spreads alike in every order is for `check` to find, on the user's own terms.
    std::erase_if(terms, [](const Tuple& term) {
      return std::ranges::any_of(term, [](auto x) { return std::isnan(x.value); });
    });
    return terms;
  }

  Tuple combine(const Tuple& a, const Tuple& b) {
    for (std::size_t part = 0; part < a.size(); ++part) {
      combiner_.argument(part, false).set(0, a[part]);
      combiner_.argument(part, true).set(0, b[part]);
    }
    combiner_.combine(1);
    Tuple result;
    for (std::size_t part = 0; part < a.size(); ++part)
      result.push_back(combiner_.result(part, 1)[0]);
    return result;
  }

  [[noreturn]] void refuse(std::string_view fault, const std::string& example) const {
    fail("{}: the reducer '{}' {}: {}. Its result would depend on the schedule", c_.op.file,
         c_.op.combinations[use_.item].name, fault, example);
  }

  void check_identity(const Tuple& x) {
    for (const Tuple& result : {combine(identity_, x), combine(x, identity_)}) {
      if (!differ(result, x)) continue;
      refuse("has a wrong identity", fmt::format("combining {} with the identity {} gives {}",
                                                 spell(x), spell(identity_), spell(result)));
    }
  }

  void check_commutes(const Tuple& x, const Tuple& y) {
    const Tuple one = combine(x, y);
    const Tuple other = combine(y, x);
    if (!differ(one, other)) return;
    refuse("is not commutative",
           fmt::format("for x = {} and y = {}, (x, y) gives {} but (y, x) gives {}", spell(x),
                       spell(y), spell(one), spell(other)));
  }

  void check_associates(const Tuple& x, const Tuple& y, const Tuple& z) {
    const Tuple left = combine(x, y);
    const Tuple right = combine(y, z);
    const Tuple one = combine(left, z);
    const Tuple other = combine(x, right);
    // Overflow in one order alone is a matter of rounding.
    if (!differ(one, other) || is_finite(left) != is_finite(right) ||
        is_finite(one) != is_finite(other))
      return;
    refuse(
        "is not associative",
        fmt::format("for x = {}, y = {} and z = {}, ((x, y), z) gives {} but (x, (y, z)) gives {}",
                    spell(x), spell(y), spell(z), spell(one), spell(other)));
  }

  const Context<Real>& c_;
  const Node& use_;
  Combiner<Real> combiner_;
  Tuple identity_;
};

}  // namespace

void check_reducer_laws(const Operator& op, const Problem& problem) {
  if (op.combinations.empty()) return;
  const Problem small = shrink(op.signature, problem);
  Random random(0);
  for (const Scale scale : kScales) {
    const std::vector<Tensor> inputs = draw_inputs(op.signature, small, scale, random);
    Context<Real> context(op, small, inputs);
    for (NodeId id = 0; id < std::ssize(op.nodes); ++id) {
      const Node& node = op.nodes[id];
      if (node.operation == Operation::scan) scan_rows(context, id);
      if (node.operation != Operation::reduce || !context.reduced[id].empty()) continue;
      if (node.reducer == Reducer::custom) Laws(context, node).check(random);
      reduce_rows(context, id);
    }
  }
}

}  // namespace warpfold
