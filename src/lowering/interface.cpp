#include "lowering/interface.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <numeric>

#include "base/numbers.hpp"
#include "lowering/aliases.hpp"

namespace warpfold::lowering {
namespace {

// The most elements for 32-bit offsets. It is half of what an i32 holds, since partly filled blocks
// and rows compute offsets past the end.
constexpr std::int64_t kNarrowLimit = std::int64_t{1} << 30;

// Whether the stride spans a dim whose size is an argument.
bool is_symbolic(const Problem& problem, const Extents& strides, int dim) {
  if (problem.any_layout) return strides[dim] != 0;
  for (int inner = 0; inner < std::ssize(strides); ++inner) {
    if (inner == dim || !problem.dims[inner].dynamic || strides[inner] == 0) continue;
    const std::int64_t step = std::abs(strides[inner]);
    if (step < std::abs(strides[dim]) ||
        (step == std::abs(strides[dim]) && problem.dims[inner].size == 1))
      return true;
  }
  return false;
}

// The power of two that divides the stride for any sizes of the dims that it spans, as it divides
// their own strides. In a cache of [head, position, 64], it is 64.
std::int64_t known_multiple(const Problem& problem, const BoundTensor& tensor, int dim) {
  if (problem.any_layout) return 1;
  std::int64_t multiple =
      std::gcd(tensor.strides[dim], kFullAlignment / size_of(tensor.layout.dtype));
  for (int inner = 0; inner < std::ssize(tensor.strides); ++inner) {
    if (problem.dims[inner].dynamic &&
        std::abs(tensor.strides[inner]) <= std::abs(tensor.strides[dim]))
      multiple = std::gcd(multiple, tensor.strides[inner]);
  }
  return multiple;
}

bool has_few_partials(const StageNeeds& needs) {
  const Stage& stage = needs.stage;
  const std::vector<int> dims =
      stage.problem.dims_of(stage.rows.kept | (stage.nested ? stage.nested->width : 0));
  return needs.splits == 1 ||
         (!stage.is_dynamic(dims) && stage.size(dims) * needs.splits <= kNarrowLimit);
}

// Whether some position along a symbolic dim is a value in the formulas.
bool uses_symbolic_position(const StageNeeds& needs) {
  const Stage& stage = needs.stage;
  return std::ranges::any_of(stage.op.nodes, [&](const Node& node) {
    const bool searches = node.operation == Operation::reduce && finds_position(node.reducer);
    const IndexSet along = node.operation == Operation::index ? only(node.item)
                           : searches                         ? node.over
                                                              : 0;
    return stage.is_dynamic(stage.problem.dims_of(along));
  });
}

}  // namespace

Interface::Interface(const std::vector<StageNeeds>& stages, const Target& target,
                     ir::Program& program)
    : stage_(stages.front().stage), program_(program) {
  const Problem& problem = stage_.problem;
  const Signature& signature = stage_.op.signature;
  const bool small = !problem.any_layout && largest_offset(problem) <= kNarrowLimit;
  position_type_ = small ? DType::i32 : DType::i64;
  index_type_ = target.is_gpu() && small && std::ranges::all_of(stages, has_few_partials)
                    ? DType::i32
                    : DType::i64;
  // A matrix product passes the limit at ordinary sizes, so it applies only where it has to.
  const bool is_narrow =
      index_type_ == DType::i32 || (small && std::ranges::any_of(stages, uses_symbolic_position));
  program.plan.guard.most_elements =
      is_narrow ? kNarrowLimit : std::max(kMaxElements, largest_offset(problem));

  for (int t = 0; t < stage_.first_temporary; ++t) {
    const BoundTensor& tensor = problem.tensors[t];
    const DType dtype = tensor.layout.dtype;
    program.plan.guard.tensors.push_back({tensor.present, dtype, size_of(dtype)});
    pointers_.push_back(tensor.present ? add({Parameter::Kind::tensor, t, 0, dtype},
                                             signature.tensors[t].name, !tensor.output)
                                       : -1);
  }
  program.plan.aliases = find_aliases(stages);
  for (const auto [output, input] : program.plan.aliases) {
    for (const int t : {output, input}) {
      program.parameters[pointers_[t]].read_only = false;
      program.parameters[pointers_[t]].may_alias = true;
    }
  }
  add_sizes(stages);
  for (int t = 0; t < stage_.first_temporary; ++t) add_strides(t);

  scalars_.assign(signature.scalars.size(), -1);
  for (const StageNeeds& needs : stages) {
    const Stage& stage = needs.stage;
    for (NodeId id = 0; id < std::ssize(stage.op.nodes); ++id) {
      const Node& node = stage.op.nodes[id];
      if (node.operation != Operation::scalar || scalars_[node.item] >= 0) continue;
      scalars_[node.item] = add({Parameter::Kind::scalar, node.item, 0, stage.types[id].result},
                                signature.scalars[node.item].name);
    }
  }

  for (int t = stage_.first_temporary; t < std::ssize(problem.tensors); ++t) {
    CountFormula elements;
    for (const int d : problem.dims_of(signature.tensors[t].index_set()))
      elements.factors.push_back({d});
    pointers_.push_back(
        add_scratch(problem.tensors[t].layout.dtype, elements, 1, signature.tensors[t].name));
  }
}

int Interface::add(Parameter parameter, std::string name, bool read_only) {
  std::vector<Parameter>& parameters = program_.plan.parameters;
  if (!parameters.empty()) {
    parameter.offset = static_cast<int>(
        round_up(parameters.back().offset + parameters.back().bytes(), parameter.bytes()));
  }
  parameters.push_back(parameter);
  program_.parameters.push_back({std::move(name), read_only});
  return static_cast<int>(parameters.size()) - 1;
}

void Interface::add_sizes(const std::vector<StageNeeds>& stages) {
  const Problem& problem = stage_.problem;

  for (int d = 0; d < std::ssize(problem.dims); ++d) {
    const Dim& dim = problem.dims[d];
    Guard::Size allowed{dim.index, dim.size, dim.size};
    sizes_.emplace_back();
    if (dim.dynamic && dim.size > 0) {
      allowed.least = 1;
      allowed.most = most_elements();
      for (const StageNeeds& needs : stages) {
        if (!needs.capacities.empty()) allowed.most = std::min(allowed.most, needs.capacities[d]);
      }
      std::string name = stage_.op.signature.indices[dim.index];
      if (problem.dims_of(only(dim.index)).size() > 1) name += std::to_string(d);
      sizes_.back() = add({Parameter::Kind::size, 0, d, index_type_}, name);
    }
    program_.plan.guard.sizes.push_back(allowed);
  }
}

void Interface::add_strides(int tensor) {
  const Problem& problem = stage_.problem;
  std::vector<Guard::Operand>& operands = program_.plan.guard.tensors;
  const Extents& strides = problem.tensors[tensor].strides;
  for (int d = 0; d < std::ssize(strides); ++d) {
    Guard::Stride stride{strides[d]};
    if (is_symbolic(problem, strides, d)) {
      stride.multiple = known_multiple(problem, problem.tensors[tensor], d);
      // Tensors with equal strides share a parameter, so that their offsets are the same IR values.
      for (int other = 0; other < tensor && !stride.parameter && !problem.any_layout; ++other) {
        const Guard::Stride& theirs = operands[other].strides[d];
        if (theirs.value == stride.value && theirs.multiple == stride.multiple)
          stride.parameter = theirs.parameter;
      }
      if (!stride.parameter) {
        stride.parameter =
            add({Parameter::Kind::stride, tensor, d, index_type_},
                fmt::format("{}_stride{}", stage_.op.signature.tensors[tensor].name, d));
      }
    }
    operands[tensor].strides.push_back(stride);
  }
}

Expr Interface::read(Builder& b, int parameter) const {
  return b.special(ir::Op::parameter, program_.plan.parameters[parameter].dtype, parameter);
}

Expr Interface::size(Builder& b, int dim) const {
  const Guard::Size& allowed = program_.plan.guard.sizes[dim];
  if (!sizes_[dim]) return b.integer(index_type_, allowed.least);
  return b.assume(read(b, *sizes_[dim]), {allowed.least, allowed.most});
}

Expr Interface::stride(Builder& b, int tensor, int dim) const {
  if (tensor >= stage_.first_temporary)
    return dense_stride(b, stage_.op.signature.tensors[tensor].index_set(), dim);
  const Guard::Stride& stride = program_.plan.guard.tensors[tensor].strides[dim];
  if (!stride.parameter) return b.integer(index_type_, stride.value);
  return b.assume(read(b, *stride.parameter), {.multiple = stride.multiple});
}

Expr Interface::dense_stride(Builder& b, IndexSet indices, int dim) const {
  const std::vector<int> dims = stage_.problem.dims_of(indices);
  Expr stride = b.integer(index_type_, std::ranges::count(dims, dim));
  for (const int inner : dims) stride = inner > dim ? stride * size(b, inner) : stride;
  return stride;
}

Expr Interface::scalar(Builder& b, int item) const { return read(b, scalars_[item]); }

int Interface::alignment(int tensor, Expr offset, int bytes) {
  const Layout& layout = stage_.problem.tensors[tensor].layout;
  const auto known = static_cast<int>(std::min<std::int64_t>(
      {offset.bounds().multiple * size_of(layout.dtype), layout.alignment, bytes}));
  if (tensor >= stage_.first_temporary) return known;
  int& demanded = program_.plan.guard.tensors[tensor].alignment;
  demanded = std::max(demanded, known);
  return known;
}

int Interface::add_scratch(DType type, CountFormula count, std::int64_t each, std::string name) {
  std::vector<CountFormula>& scratch = program_.plan.scratch;
  count.multiplier = each * size_of(type);
  name += std::to_string(scratch.size());
  scratch.push_back(std::move(count));
  return add({Parameter::Kind::scratch, static_cast<int>(scratch.size()) - 1, 0, type},
             std::move(name), false);
}

}  // namespace warpfold::lowering
