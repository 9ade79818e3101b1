#include "lowering/interface.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>

#include "base/numbers.hpp"

namespace warpfold::lowering {
namespace {

// Half of what an i32 holds, which leaves room for the padding of ragged blocks and rows.
constexpr std::int64_t kNarrowLimit = std::int64_t{1} << 30;

// Whether the stride spans a dim whose size is an argument.
bool is_symbolic(const Problem& problem, const Extents& strides, int dim) {
  for (int inner = 0; inner < std::ssize(strides); ++inner) {
    if (inner == dim || !problem.dims[inner].dynamic || strides[inner] == 0) continue;
    const std::int64_t step = std::abs(strides[inner]);
    if (step < std::abs(strides[dim]) ||
        (step == std::abs(strides[dim]) && problem.dims[inner].size == 1))
      return true;
  }
  return false;
}

}  // namespace

Interface::Interface(const Geometry& geometry, ir::Program& program)
    : geometry_(geometry), stage_(geometry.demands.stage), program_(program) {
  const Problem& problem = stage_.problem;
  const Signature& signature = stage_.op.signature;
  const int splits = geometry.schedule.splits;
  const bool small = largest_offset(problem) <= kNarrowLimit;
  const bool few_partials =
      splits == 1 || (!geometry.demands.dynamic_rows &&
                      geometry.tiles() * geometry.row_lanes() * splits <= kNarrowLimit);
  position_type_ = small ? DType::i32 : DType::i64;
  index_type_ = geometry.demands.target.is_gpu() && small && few_partials ? DType::i32 : DType::i64;
  program.plan.guard.most_elements =
      small ? kNarrowLimit : std::max(kMaxElements, largest_offset(problem));

  for (int t = 0; t < std::ssize(problem.tensors); ++t) {
    const BoundTensor& tensor = problem.tensors[t];
    const DType dtype = tensor.layout.dtype;
    program.plan.guard.tensors.push_back({tensor.present, dtype, size_of(dtype)});
    pointers_.push_back(tensor.present ? add({Parameter::Kind::tensor, t, 0, dtype},
                                             signature.tensors[t].name, !tensor.output)
                                       : -1);
  }
  add_sizes();
  for (int t = 0; t < std::ssize(problem.tensors); ++t) add_strides(t);

  scalars_.resize(signature.scalars.size());
  for (NodeId id = 0; id < std::ssize(stage_.op.nodes); ++id) {
    const Node& node = stage_.op.nodes[id];
    if (node.operation != Operation::scalar) continue;
    scalars_[node.item] = add({Parameter::Kind::scalar, node.item, 0, stage_.types[id].result},
                              signature.scalars[node.item].name);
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

void Interface::add_sizes() {
  const Problem& problem = stage_.problem;
  const Schedule& schedule = geometry_.schedule;
  for (int d = 0; d < std::ssize(problem.dims); ++d) {
    const Dim& dim = problem.dims[d];
    Guard::Size allowed{dim.index, dim.size, dim.size};
    sizes_.emplace_back();
    if (dim.dynamic && dim.size > 0) {
      allowed.least = 1;
      if (!contains(stage_.over, dim.index) || geometry_.keep() == Keep::reload) {
        allowed.most = most_elements();
      } else if (stage_.reduced.size() == 1) {
        allowed.most = geometry_.steps_per_thread() * schedule.group * schedule.splits *
                       geometry_.step_lanes();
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
      // Tensors that are laid out alike share a parameter, and so what is known of their offsets.
      for (int other = 0; other < tensor && !stride.parameter; ++other) {
        if (operands[other].strides[d].value == stride.value)
          stride.parameter = operands[other].strides[d].parameter;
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
  const Guard::Stride& stride = program_.plan.guard.tensors[tensor].strides[dim];
  return stride.parameter ? read(b, *stride.parameter) : b.integer(index_type_, stride.value);
}

Expr Interface::scalar(Builder& b, int item) const { return read(b, scalars_[item]); }

int Interface::alignment(int tensor, Expr offset, int bytes) {
  const Layout& layout = stage_.problem.tensors[tensor].layout;
  const auto known = static_cast<int>(std::min<std::int64_t>(
      {offset.facts().multiple * size_of(layout.dtype), layout.alignment, bytes}));
  int& demanded = program_.plan.guard.tensors[tensor].alignment;
  demanded = std::max(demanded, known);
  return known;
}

CountFormula Interface::tiles() const {
  CountFormula formula;
  for (const int d : stage_.kept)
    formula.factors.push_back({d, d == stage_.kept.back() ? geometry_.row_lanes() : 1});
  return formula;
}

int Interface::add_scratch(DType type, std::int64_t per_tile) {
  std::vector<CountFormula>& scratch = program_.plan.scratch;
  const auto item = static_cast<int>(scratch.size());
  scratch.push_back(tiles());
  scratch.back().multiplier = per_tile * size_of(type);
  return add({Parameter::Kind::scratch, item, 0, type}, fmt::format("partials{}", item), false);
}

}  // namespace warpfold::lowering
