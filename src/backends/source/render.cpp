#include <algorithm>
#include <limits>

#include "backends/source/dialect.hpp"
#include "backends/source/expression.hpp"
#include "backends/source/folding.hpp"
#include "backends/source/names.hpp"
#include "backends/source/preface.hpp"
#include "backends/source/source.hpp"
#include "base/error.hpp"

namespace warpfold {
namespace source {
namespace {

using ir::kNone;
using ir::Op;
using ir::Value;

constexpr std::string_view kSharedBuffer = "shared_memory";

// Breaks a long statement at spaces, choosing those that lie within the fewest brackets.
std::string wrapped(std::string_view statement, std::size_t indent) {
  constexpr std::size_t kColumns = 100;
  std::string text;
  for (std::size_t margin = indent;; margin = indent + 4) {
    text.append(margin, ' ');
    std::size_t cut = 0;
    const bool fits = margin + statement.size() <= kColumns;
    int least = std::numeric_limits<int>::max();
    int depth = 0;
    for (std::size_t i = 0; !fits && margin + i < kColumns; ++i) {
      const char c = statement[i];
      depth += (c == '(' || c == '{' || c == '[') - (c == ')' || c == '}' || c == ']');
      if (c != ' ' || margin + i < kColumns / 2) continue;
      const std::size_t after_number = statement.find_first_not_of("0123456789", i + 1);
      const bool in_type =
          after_number > i + 1 && after_number < statement.size() && statement[after_number] == '>';
      if (!in_type && depth <= least) {
        least = depth;
        cut = i;
      }
    }
    if (cut == 0) return text.append(statement) + '\n';
    text.append(statement.substr(0, cut)) += '\n';
    statement.remove_prefix(cut + 1);
  }
}

class KernelWriter {
 public:
  KernelWriter(const ir::Program& program, const ir::Kernel& kernel, const Target& target,
               const Dialect& dialect, const std::vector<std::string>& parameters)
      : program_(program),
        kernel_(kernel),
        target_(target),
        dialect_(dialect),
        parameters_(parameters),
        folded_(choose_folded(kernel)),
        values_(kernel.types.size()) {}

  std::string write() && {
    write_head();
    write(kernel_.body);
    if (shuffles_) text_.insert(0, filled(dialect_.shuffling_kernel, target_.warp));
    return std::move(text_) + "}\n";
  }

 private:
  template <typename... Args>
  void line(fmt::format_string<Args...> format, Args&&... args) {
    text_ += wrapped(fmt::format(format, std::forward<Args>(args)...), 2 * depth_);
  }

  std::string pointer_type(std::string_view pointee, bool shared, bool read_only) const {
    return fmt::format("{}{}{}*", read_only ? "const " : "",
                       shared ? dialect_.shared : dialect_.global, pointee);
  }

  void write_head() {
    std::vector<std::string> declared;
    std::vector<std::string> opening;
    for (std::size_t i = 0; i < parameters_.size(); ++i) {
      const Parameter& parameter = program_.plan.parameters[i];
      const std::string_view element = dialect_.element(parameter.dtype);
      const std::string& name = parameters_[i];
      if (!parameter.is_pointer()) {
        declared.push_back(fmt::format("{} {}", element, name));
        continue;
      }
      declared.push_back(fmt::format(
          "{} {}{}", pointer_type(element, false, program_.parameters[i].read_only),
          program_.parameters[i].may_alias ? "" : fmt::format("{} ", dialect_.unaliased), name));
      if (dialect_.pointers_have_offsets) {
        declared.back() += fmt::format(", {} {}_offset", dialect_.element(DType::i64), name);
        opening.push_back(fmt::format("{0} += {0}_offset / sizeof *{0};", name));
      }
    }
    if (kernel_.dynamic_shared) {
      (dialect_.dynamic_shared_is_parameter ? declared : opening)
          .push_back(filled(dialect_.dynamic_shared, kSharedBuffer));
    } else if (!kernel_.shared.empty()) {
      opening.push_back(filled(dialect_.static_shared, kSharedBuffer,
                               std::max<std::int64_t>(kernel_.shared_bytes, 1)));
    }
    for (const ir::SharedArray& array : kernel_.shared) {
      shared_.push_back(locals_.fresh("shared"));
      opening.push_back(fmt::format("{0} const {1} = ({0}){2} + {3};",
                                    pointer_type(dialect_.element(array.element), true, false),
                                    shared_.back(), kSharedBuffer,
                                    array.offset / size_of(array.element)));
    }
    const std::string cluster =
        kernel_.cluster > 1 ? filled(need(dialect_, dialect_.cluster, "clusters"), kernel_.cluster)
                            : "";
    text_ = fmt::format("{}(\n    {}) {{\n",
                        filled(dialect_.kernel, kernel_.name, kernel_.threads, cluster),
                        fmt::join(declared, ",\n    "));
    ++depth_;
    for (const std::string& statement : opening) line("{}", statement);
  }

  ir::Type type(Value value) const { return kernel_.types[value]; }

  // Names the value, and returns the start of its declaration: "float sum_0".
  std::string declare(Value value) {
    values_[value] = {locals_.fresh(kernel_.hints[value])};
    return fmt::format("{} {}", value_type(dialect_, type(value)), values_[value].text);
  }

  void define(Value value, const Expression& expression) {
    line("const {} = {};", declare(value), expression.text);
  }

  void write(const ir::Block& block) {
    for (const ir::Statement& statement : block) {
      std::visit([this](const auto& node) { this->write(node); }, statement.node);
    }
  }

  void write_nested(const ir::Block& block) {
    ++depth_;
    write(block);
    --depth_;
  }

  Expression expression_for(const ir::Compute& compute) const {
    const auto builtin = [&](std::string_view pattern) {
      return Expression{std::string(need(dialect_, pattern, name(compute.op))), Binding::unary};
    };
    switch (compute.op) {
      case Op::constant:
        return literal(dialect_, type(compute.result), compute.integer, compute.real);
      case Op::parameter: return {parameters_[compute.integer]};
      case Op::thread_id: return builtin(dialect_.thread_id);
      case Op::block_id: return builtin(dialect_.block_id);
      case Op::active_mask: return builtin(dialect_.active_mask);
      case Op::lane_id:
        return {fmt::format("{} % {}", dialect_.thread_id, target_.warp), Binding::product};
      default: break;
    }
    std::vector<Expression> operands;
    for (const Value operand : compute.operands) operands.push_back(values_[operand]);
    const Value first = operands.empty() ? compute.result : compute.operands[0];
    return apply(dialect_, compute, type(first), type(compute.result), operands);
  }

  void write(const ir::Compute& compute) {
    if (folded_[compute.result]) {
      values_[compute.result] = expression_for(compute);
    } else {
      define(compute.result, expression_for(compute));
    }
  }

  const std::string& array(const ir::Access& access) const {
    return (access.shared ? shared_ : parameters_)[access.array];
  }

  std::string address(const ir::Access& access) const {
    return fmt::format("{} + {}", array(access), values_[access.offset].within(Binding::product));
  }

  // The accessed elements, as an lvalue.
  std::string place(const ir::Access& access, ir::Type held, bool read_only) const {
    if (access.count != kNone) fail<CompileError>("{} has no masked accesses", dialect_.language);
    const std::string pointer = pointer_type(memory_type(dialect_, held), access.shared, read_only);
    if (held.lanes > 1) return fmt::format("*({})({})", pointer, address(access));
    return fmt::format("{}[{}]", array(access), values_[access.offset].text);
  }

  bool streams(const ir::Access& access) const {
    return access.streaming && !access.shared && !dialect_.streaming_load.empty();
  }

  void write(const ir::Load& load) {
    const ir::Access& access = load.access;
    const ir::Type held = type(load.result);
    std::string text = streams(access) ? filled(dialect_.streaming_load,
                                                memory_type(dialect_, held), address(access))
                                       : place(access, held, true);
    if (access.predicate != kNone) {
      text = fmt::format("{} ? {} : {}", values_[access.predicate].within(Binding::comparison),
                         text, zero(held));
    }
    define(load.result, {text});
  }

  std::string zero(ir::Type held) const {
    if (held.lanes == 1) return literal(dialect_, held, 0, 0).text;
    return filled(dialect_.vector_value, memory_type(dialect_, held), 0);
  }

  void write(const ir::Store& store) {
    const ir::Access& access = store.access;
    const ir::Type held = type(store.value);
    const std::string& value = values_[store.value].text;
    std::string text;
    if (access.rank != kNone) {
      text = filled(need(dialect_, dialect_.async_store, "clusters"), memory_type(dialect_, held),
                    address(access), value, shared_[access.mbarrier], values_[access.rank].text);
    } else if (streams(access)) {
      text = filled(dialect_.streaming_store, memory_type(dialect_, held), address(access), value);
    } else {
      text = fmt::format("{} = {}", place(access, held, false), value);
    }
    if (access.predicate == kNone) return line("{};", text);
    line("if ({}) {};", values_[access.predicate].text, text);
  }

  void write(const ir::Prefetch& /*only a hint*/) {}

  void write(const ir::Shuffle& shuffle) {
    if (!target_.shuffles) fail<CompileError>("{} has no shuffles", target_.spelling());
    shuffles_ = true;
    const ir::Type held = type(shuffle.value);
    const bool narrow = size_of(held.element) < 4;
    std::vector<Expression> lanes;
    for (int lane = 0; lane < held.lanes; ++lane) {
      const Expression own = lane_of(dialect_, held, values_[shuffle.value], lane);
      const Expression moved{filled(dialect_.shuffles.at(static_cast<int>(shuffle.mode)),
                                    narrow ? convert("int", own).text : own.text,
                                    values_[shuffle.lane].text, shuffle.width,
                                    name(narrow ? DType::i32 : held.element))};
      lanes.push_back(narrow ? convert(value_type(dialect_, {held.element}), moved) : moved);
    }
    define(shuffle.result, pack(dialect_, held, lanes));
  }

  void write(const ir::Barrier& barrier) {
    line("{};", need(dialect_, dialect_.barriers.at(static_cast<int>(barrier.kind)), "clusters"));
  }

  void write(const ir::Mbarrier& node) {
    const auto pattern = dialect_.mbarriers.at(static_cast<int>(node.kind));
    line("{};", filled(need(dialect_, pattern, "clusters"), shared_[node.array],
                       values_[node.operand].text));
  }

  void write(const ir::Declare& node) {
    line("{} = {};", declare(node.variable), values_[node.initial].text);
  }

  void write(const ir::Assign& node) {
    line("{} = {};", values_[node.variable].text, values_[node.value].text);
  }

  void write(const ir::For& loop) {
    const std::string counter = declare(loop.counter);
    line("#pragma unroll 1");
    line("for ({0} = {1}; {2} < {3}; {2} += {4}) {{", counter, values_[loop.begin].text,
         values_[loop.counter].text, values_[loop.end].within(Binding::sum), loop.step);
    write_nested(loop.body);
    line("}}");
  }

  void write(const ir::If& branch) {
    line("if ({}) {{", values_[branch.condition].text);
    write_nested(branch.then);
    if (!branch.otherwise.empty()) {
      line("}} else {{");
      write_nested(branch.otherwise);
    }
    line("}}");
  }

  const ir::Program& program_;
  const ir::Kernel& kernel_;
  const Target& target_;
  const Dialect& dialect_;
  const std::vector<std::string>& parameters_;
  std::vector<bool> folded_;
  std::vector<Expression> values_;
  std::vector<std::string> shared_;
  LocalNames locals_;
  std::string text_;
  int depth_ = 0;
  bool shuffles_ = false;
};

const Dialect& dialect_of(const Target& target) {
  if (target.backend == Backend::opencl) return opencl_c();
  if (target.backend == Backend::cuda || target.backend == Backend::nvptx) return cuda_c();
  fail("{} has no source form; use --target cuda:ARCH or --target opencl", target.spelling());
}

bool uses_f64(const ir::Program& program) {
  return std::ranges::count(program.plan.parameters, DType::f64, &Parameter::dtype) > 0 ||
         std::ranges::any_of(program.kernels, [](const ir::Kernel& kernel) {
           return std::ranges::count(kernel.types, DType::f64, &ir::Type::element) > 0;
         });
}

}  // namespace
}  // namespace source

std::string render_source(const ir::Program& program, const Target& target) {
  using namespace source;
  const Dialect& dialect = dialect_of(target);
  const std::vector<std::string> parameters = parameter_names(program);
  std::string code;
  for (const ir::Kernel& kernel : program.kernels) {
    code += "\n" + KernelWriter(program, kernel, target, dialect, parameters).write();
  }
  for (auto helper = dialect.helpers.rbegin(); helper != dialect.helpers.rend(); ++helper) {
    if (code.find(helper->use) != std::string::npos) code.insert(0, "\n" + helper->definition);
  }
  const std::string preamble =
      fmt::format("{}{}", dialect.preamble, uses_f64(program) ? dialect.f64_preamble : "");
  return preface(program, target, dialect, parameters) + (preamble.empty() ? "" : "\n") + preamble +
         code;
}

}  // namespace warpfold
