#include "backends/source/preface.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/numbers.hpp"

namespace warpfold::source {
namespace {

using Names = std::vector<std::string>;

// Escapes control characters, which could end the comment, and bytes that are not UTF-8: NVRTC
// takes 0xff for the end of the file.
std::string one_line(std::string_view text) {
  const std::string quoted = fmt::format("{:?}", text);
  return quoted.substr(1, quoted.size() - 2);
}

// The parameter that carries a size, or else the size itself.
std::string size_text(const Plan& plan, const Names& names, int dim) {
  for (std::size_t i = 0; i < plan.parameters.size(); ++i) {
    const Parameter& parameter = plan.parameters[i];
    if (parameter.kind == Parameter::Kind::size && parameter.dim == dim) return names[i];
  }
  return fmt::format("{}", plan.guard.sizes.at(dim).most);
}

std::string count_text(const CountFormula& formula, const Plan& plan, const Names& names) {
  const auto divided = [](const std::string& text, std::int64_t by) {
    return by == 1 ? text : fmt::format("ceil({} / {})", text, by);
  };
  std::int64_t known = 1;
  std::vector<std::string> factors;
  for (const auto& [dim, step] : formula.factors) {
    const Guard::Size& size = plan.guard.sizes.at(dim);
    if (size.least == size.most) {
      known *= ceil_div(size.most, step);
    } else {
      factors.push_back(divided(size_text(plan, names, dim), step));
    }
  }
  if (factors.empty()) {
    const std::int64_t count = ceil_div(known, formula.per_block) * formula.multiplier;
    return fmt::format("{}", formula.cap > 0 ? std::min(count, formula.cap) : count);
  }
  if (known != 1) factors.push_back(fmt::format("{}", known));
  std::string text = divided(fmt::format("{}", fmt::join(factors, " * ")), formula.per_block);
  if (formula.multiplier != 1) text += fmt::format(" * {}", formula.multiplier);
  return formula.cap > 0 ? fmt::format("min({}, {})", text, formula.cap) : text;
}

std::string tensor_text(const Plan& plan, const Names& names, const Parameter& parameter) {
  const Guard::Operand& tensor = plan.guard.tensors.at(parameter.item);
  std::vector<std::string> strides;
  for (const auto& [value, source, multiple] : tensor.strides) {
    strides.push_back(source ? names[*source] : fmt::format("{}", value));
    if (multiple > 1) strides.back() += fmt::format(" (a multiple of {})", multiple);
  }
  return fmt::format("{} with strides [{}], aligned to {} bytes", name(parameter.dtype),
                     fmt::join(strides, ", "),
                     std::max(tensor.alignment, size_of(parameter.dtype)));
}

std::string parameter_text(const Plan& plan, const Names& names, const Parameter& parameter) {
  switch (parameter.kind) {
    case Parameter::Kind::tensor: return tensor_text(plan, names, parameter);
    case Parameter::Kind::scratch:
      return fmt::format("{} bytes of scratch memory, aligned to {}",
                         count_text(plan.scratch.at(parameter.item), plan, names), kFullAlignment);
    case Parameter::Kind::size: {
      const Guard::Size& size = plan.guard.sizes.at(parameter.dim);
      return fmt::format("a size, from {} to {}", size.least, size.most);
    }
    case Parameter::Kind::stride: return "a stride, in elements";
    case Parameter::Kind::scalar: return "a scalar of the operator";
    case Parameter::Kind::constant: break;
  }
  return {};
}

}  // namespace

std::string preface(const ir::Program& program, const Target& target, const Dialect& dialect,
                    const Names& parameter_names) {
  const Plan& plan = program.plan;
  // The full stop keeps a final backslash from joining the next line.
  std::string text =
      fmt::format("// {}.\n// {} by warpfold, for {}.\n{}//\n", one_line(program.title),
                  dialect.language, one_line(target.model), dialect.advice);
  std::vector<std::string> sizes;
  for (int dim = 0; dim < std::ssize(plan.guard.sizes); ++dim) {
    sizes.push_back(size_text(plan, parameter_names, dim));
  }
  text += fmt::format("// Arguments, for a problem of sizes [{}]. Buffers must not overlap.\n",
                      fmt::join(sizes, ", "));
  for (std::size_t i = 0; i < plan.parameters.size(); ++i) {
    text += fmt::format("//   {}: {}\n", parameter_names[i],
                        parameter_text(plan, parameter_names, plan.parameters[i]));
  }
  if (std::ranges::any_of(plan.guard.sizes, [](auto& size) { return size.least != size.most; })) {
    text += fmt::format("// Neither the problem nor a tensor may span more than {} elements.\n",
                        plan.guard.most_elements);
  }
  text += plan.launches.size() > 1 ? "// Launch, in this order:\n" : "// Launch:\n";
  for (const Launch& launch : plan.launches) {
    text += fmt::format("//   {}: {} blocks of {} threads", launch.kernel,
                        count_text(launch.blocks, plan, parameter_names), launch.threads);
    if (launch.cluster > 1) text += fmt::format(", in clusters of {}", launch.cluster);
    if (launch.cluster > kPortableCluster) text += " (opt in to that non-portable size)";
    if (launch.shared_bytes > 0) {
      text += fmt::format(", opting in to {} bytes of dynamic shared memory", launch.shared_bytes);
    }
    text += '\n';
  }
  return text;
}

}  // namespace warpfold::source
