#include "kernels/user/instance.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "base/numbers.hpp"
#include "devices/code.hpp"
#include "kernels/user/knob_space.hpp"
#include "problem/distance.hpp"
#include "problem/json.hpp"
#include "problem/text.hpp"

namespace warpfold {
namespace {

bool is_name_character(char c) {
  return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_';
}

class Instantiation {
 public:
  Instantiation(const KernelDefinition& kernel, const Problem& problem, const KnobValues& config)
      : kernel_(kernel),
        problem_(problem),
        variables_(variables_of(kernel, index_sizes(kernel.signature, problem), config)) {}

  KernelInstance run(std::string source) && {
    Macros& macros = instance_.macros;
    for (const KernelKnob& knob : kernel_.knobs)
      macros.emplace_back(knob.name.text, variables_[macros.size()].text());
    for (const auto& [name, expression] : kernel_.defines) {
      const std::string value = expression.evaluate(lookup_).text();
      if (!is_one_token(value))
        expression.snippet().fail_at(0, fmt::format("'{}' is not one token", value));
      macros.emplace_back(name, value);
    }
    for (const auto& [name, value] : macros) define(name, value, source);
    instance_.text += source;

    std::vector<std::string> folders;
    for (const Snippet& option : split_options(kernel_, folders))
      instance_.options.push_back(with_values(option, kernel_.is_kernel_tuners));
    instance_.entry = with_values(kernel_.entry, true);
    const bool has_templates =
        kernel_.language == Language::cuda || kernel_.language == Language::hip;
    const auto is_allowed = [&](char c) {
      return is_name_character(c) ||
             (has_templates && std::string_view("<>,: .+-*").find(c) != std::string_view::npos);
    };
    if (instance_.entry.empty() || !std::ranges::all_of(instance_.entry, is_allowed)) {
      kernel_.entry.fail_at(0, fmt::format("'{}' is not the name of a function", instance_.entry));
    }
    add_parameters();
    add_launch();
    add_guard();
    return std::move(instance_);
  }

 private:
  void define(const std::string& name, const std::string& value, std::string& source) {
    // NVRTC expands no macro in a pragma. Kernel Tuner's sources count on this way around that.
    if (!kernel_.is_kernel_tuners || kernel_.language == Language::opencl ||
        name.find("loop_unroll_factor") == name.npos) {
      instance_.text += fmt::format("#define {} {}\n", name, value);
      return;
    }
    instance_.text += fmt::format("constexpr int {} = {};\n", name, value);
    for (std::size_t at = 0; value == "0" && (at = source.find("#pragma", at)) != source.npos;
         ++at) {
      const std::size_t length = source.find('\n', at) - at;
      std::vector<std::string_view> words =
          split(std::string_view(source).substr(at, length), " \t()");
      std::erase(words, "");
      if (words.size() >= 3 && words[1] == "unroll" && words[2] == name) source.erase(at, length);
    }
  }

  // Replaces {KNOB} and, if `bare`, also KNOB as a whole word.
  std::string with_values(const Snippet& snippet, bool bare) const {
    const std::string& text = snippet.text;
    std::string result;
    for (std::size_t at = 0; at < text.size();) {
      const bool is_braced = text[at] == '{';
      const std::size_t first = is_braced ? at + 1 : at;
      std::size_t end = first;
      while (end < text.size() && is_name_character(text[end])) ++end;
      const auto macro = std::ranges::find(instance_.macros, text.substr(first, end - first),
                                           &Macros::value_type::first);
      if (is_braced && (macro == instance_.macros.end() || text[end++] != '}')) {
        snippet.fail_at(at, "braces must hold the name of a knob, as in {THREADS}");
      }
      end = std::max(end, at + 1);
      result += macro != instance_.macros.end() && (is_braced || bare) ? macro->second
                                                                       : text.substr(at, end - at);
      at = end;
    }
    return result;
  }

  std::int64_t within(const Expression& expression, std::string_view what, std::int64_t least,
                      std::int64_t most) const {
    const std::int64_t value = expression.whole(lookup_);
    if (value < least || value > most) {
      fail<ArithmeticError>("{} '{}' is {}, but must be from {} to {}", what,
                            expression.snippet().text, value, least, most);
    }
    return value;
  }

  std::uint64_t bits_of(const KernelArgument& argument) const {
    const auto in_range = [&](std::int64_t least, std::int64_t most) {
      return within(*argument.value, "the argument", argument.is_unsigned ? 0 : least, most);
    };
    if (argument.dtype == DType::i64) return to_slot(in_range(INT64_MIN, INT64_MAX));
    if (argument.dtype == DType::i32) {
      return static_cast<std::uint32_t>(
          in_range(INT32_MIN, argument.is_unsigned ? UINT32_MAX : INT32_MAX));
    }
    const Value value = argument.value->evaluate(lookup_);
    if (!value.is_number()) argument.value->snippet().fail_at(0, "an argument must be a number");
    return argument.dtype == DType::f32 ? to_slot(static_cast<float>(value.number()))
                                        : to_slot(value.number());
  }

  void add_parameters() {
    Plan& plan = instance_.plan;
    int offset = 0;
    const auto add = [&](Parameter parameter) {
      if (parameter.kind == Parameter::Kind::tensor)
        parameter.dtype = problem_.tensors[parameter.item].layout.dtype;
      parameter.offset = static_cast<int>(round_up(offset, parameter.bytes()));
      offset = parameter.offset + parameter.bytes();
      plan.parameters.push_back(parameter);
    };
    for (const KernelArgument& argument : kernel_.arguments) {
      add({argument.kind, argument.value ? static_cast<int>(plan.constants.size()) : argument.item,
           0, argument.dtype});
      if (argument.value) plan.constants.push_back(bits_of(argument));
    }
    for (const auto& [name, tensor] : kernel_.symbols) add({.item = tensor});
    plan.aliases = plan.updates = kernel_.updates;
  }

  // Returns the product of the sizes, and puts those of y and z in `yz`.
  std::int64_t evaluate_axes(const std::vector<Expression>& axes, std::string_view what,
                             std::array<std::int64_t, 2>& yz) const {
    std::int64_t product = 1;
    for (std::size_t a = 0; a < axes.size(); ++a) {
      const std::int64_t size = within(axes[a], what, 1, INT32_MAX / product);
      if (a > 0) yz[a - 1] = size;
      product *= size;
    }
    return product;
  }

  void add_launch() {
    Launch& launch = instance_.plan.launches.emplace_back(instance_.entry);
    launch.blocks.multiplier = evaluate_axes(kernel_.grid, "the grid", launch.form.grid_yz);
    launch.threads =
        static_cast<int>(evaluate_axes(kernel_.block, "the block", launch.form.block_yz));
    if (kernel_.shared_bytes)
      launch.shared_bytes =
          static_cast<int>(within(*kernel_.shared_bytes, "the shared memory", 0, INT32_MAX));
    launch.form.plain_pointers = kernel_.language == Language::opencl;
    for (const auto& [name, tensor] : kernel_.symbols)
      launch.form.symbols.push_back({name, problem_.tensors[tensor].layout.bytes()});
  }

  // Nothing is known of the kernel but that it passed on this very problem.
  void add_guard() {
    Guard& guard = instance_.plan.guard;
    for (const Dim& dim : problem_.dims) guard.sizes.push_back({dim.index, dim.size, dim.size});
    for (const BoundTensor& tensor : problem_.tensors) {
      Guard::Operand& operand =
          guard.tensors.emplace_back(true, tensor.layout.dtype, tensor.layout.alignment);
      for (const std::int64_t stride : tensor.strides) operand.strides.push_back({stride});
    }
    guard.most_elements = largest_offset(problem_);
  }

  const KernelDefinition& kernel_;
  const Problem& problem_;
  const std::vector<Value> variables_;
  const Expression::Lookup lookup_ = [this](int variable) -> const Value& {
    return variables_[variable];
  };
  KernelInstance instance_;
};

}  // namespace

std::string KernelInstance::code() const {
  return fingerprint(fmt::format("{}\n{}\n{}", text, fmt::join(options, " "), Json(plan).dump()));
}

KernelInstance instantiate(const KernelDefinition& kernel, const std::string& source,
                           const Problem& problem, const KnobValues& config) {
  return Instantiation(kernel, problem, config).run(source);
}

std::vector<Snippet> split_options(const KernelDefinition& kernel,
                                   std::vector<std::string>& include_folders) {
  std::vector<Snippet> words;
  bool wants_folder = false;
  for (const Snippet& option : kernel.options) {
    if (std::ranges::any_of(option.text, [](unsigned char c) { return c < ' ' || c == '\\'; })) {
      option.fail_at(
          0, "an option cannot hold a backslash, a line break or another control character");
    }
    // A folder's name may have spaces.
    const bool is_folder = (wants_folder || option.text.starts_with("-I")) &&
                           option.text.find(" -") == std::string::npos;
    for (const std::string_view word : split(option.text, is_folder ? "\n" : " ")) {
      if (word.empty()) continue;
      if (std::exchange(wants_folder, word == "-I")) {
        include_folders.emplace_back(word);
      } else if (!word.starts_with("-I")) {
        words.emplace_back(option).text = word;
      } else if (!wants_folder) {
        include_folders.emplace_back(trim(word.substr(2)));
      }
    }
  }
  return words;
}

}  // namespace warpfold
