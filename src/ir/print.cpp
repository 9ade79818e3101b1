#include <fmt/format.h>

#include <array>

#include "ir/ir.hpp"
#include "ir/visit.hpp"

namespace warpfold::ir {
namespace {

std::string spell(Type type) {
  return type.lanes == 1 ? std::string(name(type.element))
                         : fmt::format("{}x{}", name(type.element), type.lanes);
}

std::string spell(const CountFormula& formula) {
  std::string text;
  for (const auto& [dim, step] : formula.factors) {
    text += text.empty() ? "" : " * ";
    text += step == 1 ? fmt::format("dim{}", dim) : fmt::format("ceil(dim{} / {})", dim, step);
  }
  if (text.empty()) text = "1";
  if (formula.per_block != 1) text = fmt::format("ceil({} / {})", text, formula.per_block);
  if (formula.multiplier != 1) text += fmt::format(" * {}", formula.multiplier);
  return formula.cap > 0 ? fmt::format("min({}, {})", text, formula.cap) : text;
}

// Numbers values in the order it meets them, and writes constants inline.
class Printer {
 public:
  Printer(const Program& program, const Kernel& kernel, std::string& text)
      : program_(program), kernel_(kernel), names_(kernel.types.size()), text_(text) {}

  void print(const Block& block) {
    ++depth_;
    for (const Statement& statement : block) match(statement, [&](const auto& s) { print(s); });
    --depth_;
  }

 private:
  template <typename... Args>
  void line(fmt::format_string<Args...> format, Args&&... args) {
    text_.append(2 * depth_, ' ');
    fmt::format_to(std::back_inserter(text_), format, std::forward<Args>(args)...);
    text_ += '\n';
  }

  std::string define(Value value) {
    names_[value] = fmt::format("%{}{}", kernel_.hints[value], count_++);
    return fmt::format("{}: {}", names_[value], spell(kernel_.types[value]));
  }

  std::string place(const Access& access) const {
    std::string text = fmt::format("{}[{}] align {}",
                                   access.shared ? fmt::format("shared{}", access.array)
                                                 : program_.parameters[access.array].name,
                                   names_[access.offset], access.alignment);
    if (access.rank != kNone) {
      text += fmt::format(" in block {} counted by shared{}", names_[access.rank], access.mbarrier);
    }
    if (access.count != kNone) text += " count " + names_[access.count];
    if (access.streaming) text += " streaming";
    if (access.predicate != kNone) text += " if " + names_[access.predicate];
    return text;
  }

  void print(const Compute& s) {
    if (s.op == Op::constant) {
      names_[s.result] = is_float(kernel_.types[s.result].element) ? fmt::format("{:#}", s.real)
                                                                   : fmt::format("{}", s.integer);
      return;
    }
    std::vector<std::string> operands;
    for (const Value operand : s.operands) operands.push_back(names_[operand]);
    if (s.op == Op::parameter) operands.push_back(program_.parameters[s.integer].name);
    if (s.op == Op::extract || s.op == Op::byte_dot || s.op == Op::even_runs ||
        s.op == Op::odd_runs || s.op == Op::zip_low || s.op == Op::zip_high)
      operands.push_back(std::to_string(s.integer));
    line("{} = {}({})", define(s.result), name(s.op), fmt::join(operands, ", "));
  }

  void print(const Load& s) { line("{} = load {}", define(s.result), place(s.access)); }
  void print(const Store& s) {
    line("store {} {} to {}", spell(kernel_.types[s.value]), names_[s.value], place(s.access));
  }
  void print(const Prefetch& s) {
    line("prefetch{} {}", s.for_writing ? " to write" : "", place(s.access));
  }
  void print(const Declare& s) { line("var {} = {}", define(s.variable), names_[s.initial]); }
  void print(const Assign& s) { line("{} <- {}", names_[s.variable], names_[s.value]); }

  void print(const Shuffle& s) {
    constexpr std::array kModes = {"index", "up", "down", "butterfly"};
    line("{} = shuffle_{}({}, {}) width {}", define(s.result), kModes[static_cast<int>(s.mode)],
         names_[s.value], names_[s.lane], s.width);
  }

  void print(const Barrier& s) {
    constexpr std::array kKinds = {"barrier", "cluster_start", "cluster_arrive", "cluster_wait"};
    line("{}", kKinds[static_cast<int>(s.kind)]);
  }

  void print(const Mbarrier& s) {
    constexpr std::array kKinds = {"init", "expect", "wait"};
    line("mbarrier_{} shared{}, {}", kKinds[static_cast<int>(s.kind)], s.array, names_[s.operand]);
  }

  void print(const For& s) {
    line("for {} from {} below {} step {}", define(s.counter), names_[s.begin], names_[s.end],
         s.step);
    print(s.body);
  }

  void print(const If& s) {
    line("if {}", names_[s.condition]);
    print(s.then);
    if (s.otherwise.empty()) return;
    line("else");
    print(s.otherwise);
  }

  const Program& program_;
  const Kernel& kernel_;
  std::vector<std::string> names_;
  std::string& text_;
  int depth_ = 0;
  int count_ = 0;
};

}  // namespace

std::string_view name(Op op) {
  constexpr std::array kNames = {"constant",
                                 "parameter",
                                 "thread_id",
                                 "lane_id",
                                 "block_id",
                                 "block_end",
                                 "active_mask",
                                 "read",
                                 "broadcast",
                                 "pack",
                                 "extract",
                                 "iota",
                                 "even_runs",
                                 "odd_runs",
                                 "zip_low",
                                 "zip_high",
                                 "cast",
                                 "reinterpret",
                                 "negate",
                                 "abs",
                                 "sqrt",
                                 "floor",
                                 "round",
                                 "exp2",
                                 "exp",
                                 "exp_nonpositive",
                                 "exp_approximate",
                                 "log",
                                 "tanh",
                                 "add",
                                 "subtract",
                                 "multiply",
                                 "divide",
                                 "remainder",
                                 "signed_divide",
                                 "min",
                                 "max",
                                 "fast_min",
                                 "fast_max",
                                 "fma",
                                 "lookup",
                                 "scale",
                                 "byte_dot",
                                 "and",
                                 "or",
                                 "not",
                                 "xor",
                                 "shift_left",
                                 "shift_right",
                                 "less",
                                 "less_equal",
                                 "equal",
                                 "not_equal",
                                 "select"};
  static_assert(kNames.size() == static_cast<std::size_t>(Op::select) + 1);
  return kNames[static_cast<std::size_t>(op)];
}

std::string print(const Program& program) {
  const Plan& plan = program.plan;
  std::string text;
  for (std::size_t p = 0; p < plan.parameters.size(); ++p) {
    const Parameter& parameter = plan.parameters[p];
    text += fmt::format("parameter {}: {}{}", program.parameters[p].name, name(parameter.dtype),
                        parameter.is_pointer() ? "[]" : "");
    if (parameter.kind == Parameter::Kind::scratch)
      text += fmt::format(" of {} bytes", spell(plan.scratch[parameter.item]));
    text += '\n';
  }
  for (std::size_t k = 0; k < program.kernels.size(); ++k) {
    const Kernel& kernel = program.kernels[k];
    text += fmt::format("\nkernel {}: {} blocks of {} threads", kernel.name,
                        spell(plan.launches[k].blocks), kernel.threads);
    text += kernel.cluster > 1 ? fmt::format(", in clusters of {}\n", kernel.cluster) : "\n";
    for (std::size_t s = 0; s < kernel.shared.size(); ++s) {
      text += fmt::format("  shared{}: {}[{}]\n", s, name(kernel.shared[s].element),
                          kernel.shared[s].elements);
    }
    Printer(program, kernel, text).print(kernel.body);
  }
  return text;
}

}  // namespace warpfold::ir
