// Reads a kernel file: an operator file with a [kernel] table.

#include <array>
#include <cmath>

#include "formats/kernels/definition.hpp"
#include "operator/checker.hpp"
#include "operator/reader.hpp"
#include "problem/text.hpp"

namespace warpfold {
namespace {

class KernelFileReader {
 public:
  explicit KernelFileReader(const OperatorFile& file)
      : file_(file), reader_(file.source, file.name), table_(reader_.table("kernel")) {}

  KernelDefinition read() && {
    require_known_keys(reader_.root(), kFileKeys, "a kernel file");
    require_known_keys(table_, kKernelKeys, "[kernel]");
    read_tensors();
    read_space();
    read_compilation();
    read_launch();
    read_check();
    return std::move(kernel_);
  }

 private:
  static constexpr auto kFileKeys = std::to_array<std::string_view>(
      {"name", "description", "inputs", "outputs", "axis", "scalars", "compute", "empty",
       "reducers", "example", "sizes", "kernel", "space", "check"});
  static constexpr auto kKernelKeys =
      std::to_array<std::string_view>({"source", "entry", "arguments", "grid", "block", "shared",
                                       "constant", "options", "defines"});
  static constexpr auto kCheckKeys =
      std::to_array<std::string_view>({"inputs", "outputs", "rtol", "atol", "skip"});

  using Entry = std::pair<Snippet, const toml::node*>;

  // In the file's order; toml++ sorts them by name.
  std::vector<Entry> entries(const toml::node* node) const {
    std::vector<Entry> all;
    if (node == nullptr) return all;
    if (!node->is_table()) fail_at(node->source(), "expected a table, such as { name = ... }");
    for (const auto& [key, value] : *node->as_table())
      all.emplace_back(reader_.place(key.str(), key.source()), &value);
    std::ranges::sort(all, {}, [](const Entry& entry) {
      return std::pair(entry.first.line, entry.first.column);
    });
    return all;
  }

  const toml::node& required(std::string_view key) const {
    if (!table_.contains(key))
      fail_at(table_.source(), fmt::format("[kernel] lacks the key '{}'", key));
    return table_.at(key);
  }

  Expression expression(const toml::node& node) const {
    if (!node.is_number()) return {reader_.text(node), names_};
    return {reader_.place(value_of_node(node).text(), node.source()), names_};
  }

  Value value_of_node(const toml::node& node) const {
    if (node.is_integer()) return {node.as_integer()->get()};
    if (node.is_floating_point()) return {node.as_floating_point()->get()};
    if (node.is_boolean()) return {node.as_boolean()->get() ? 1 : 0};
    if (!node.is_string())
      fail_at(node.source(), "a knob's value is a number, or a word in quotes");
    return Value::word(node.as_string()->get());
  }

  // Formulas cannot define an input, so an output that is one has another name while they are read.
  static void rename_target(Snippet& snippet, const std::string& name) {
    const Statement statement = parse_statement(snippet);
    std::vector<Syntax> targets = statement.further;
    targets.insert(targets.begin(), statement.target);
    const auto found = std::ranges::find(targets, name, &Syntax::text);
    if (found == targets.end()) return;
    snippet.text.insert(std::min(snippet.text.find(name, found->offset), snippet.text.size()),
                        "new_");
    snippet.escaped.clear();
  }

  void read_tensors() {
    TensorTexts tensors{texts(reader_, &reader_.required("inputs")),
                        texts(reader_, &reader_.required("outputs")),
                        texts(reader_, reader_.optional("compute")), true};
    const bool has_formulas = !tensors.formulas.empty();
    std::vector<std::string> inputs;
    for (const Snippet& input : tensors.inputs)
      inputs.push_back(parse_statement(input).target.text);
    for (int t = static_cast<int>(inputs.size()); Snippet& output : tensors.outputs) {
      const auto same = std::ranges::find(inputs, parse_statement(output).target.text);
      if (same != inputs.end()) {
        kernel_.updates.push_back({t, static_cast<int>(same - inputs.begin())});
        rename_target(output, *same);
        for (Snippet& formula : tensors.formulas) rename_target(formula, *same);
      }
      ++t;
      if (has_formulas) continue;
      // The checker wants each output defined, though only the signature is kept.
      std::string& formula = tensors.formulas.emplace_back(output).text;
      formula = formula.substr(0, formula.find(':')) + " = 0";
    }

    Operator op{.file = file_.name, .source = file_.source};
    read_operator(reader_, tensors, op);
    Signature& signature = kernel_.signature = op.signature;
    for (const auto [output, input] : kernel_.updates) {
      TensorDeclaration& after = signature.tensors[output];
      const TensorDeclaration& before = signature.tensors[input];
      if (after.indices != before.indices || after.joined != before.joined ||
          (after.dtype && after.dtype != before.dtype)) {
        tensors.outputs[output - inputs.size()].fail_at(
            0, before.name + " is an input too, so it must have that input's indices and type");
      }
      after.name = before.name;
      after.dtype = before.dtype;
      after.for_integers.reset();
    }
    // A kernel may use any size, so no two indices merge.
    signature.counted = only(static_cast<int>(signature.indices.size())) - 1;
    if (has_formulas) {
      kernel_.formulas = std::move(op);
      return;
    }
    // It is taken to reduce over the indices that no output has.
    signature.reduced = signature.counted;
    for (TensorDeclaration& tensor : signature.tensors) {
      if (tensor.output) signature.reduced &= ~tensor.index_set();
      tensor.for_integers.reset();
    }
  }

  void read_space() {
    for (const auto& [name, node] : entries(reader_.optional("space"))) {
      if (name.text == "constraints") continue;
      std::vector<Value> values;
      for (const toml::node* item : items(*node)) values.push_back(value_of_node(*item));
      kernel_.add_knob(name, values);
    }
    names_ = kernel_.names();
    for (const Snippet& text : texts(reader_, reader_.table("space").get("constraints"), true)) {
      kernel_.add_constraint(text, names_);
    }
  }

  void read_compilation() {
    kernel_.source = reader_.text(required("source"));
    const std::optional<Language> language = language_of(kernel_.source.text);
    if (!language) kernel_.source.fail_at(0, "the source's name must end in .cu, .hip, .cl or .c");
    kernel_.language = *language;
    kernel_.entry = reader_.text(required("entry"));
    kernel_.options = texts(reader_, table_.get("options"), true);
    for (const auto& [name, node] : entries(table_.get("defines"))) {
      if (!is_identifier(name.text)) name.fail_at(0, "this cannot be a macro's name");
      if (const auto found = names_.variables.find(name.text);
          found != names_.variables.end() && found->second < std::ssize(kernel_.knobs)) {
        name.fail_at(0, name.text + " is already a knob");
      }
      kernel_.defines.emplace_back(name.text, expression(*node));
    }
  }

  // Of a tensor that is both an input and an output, the one that is asked for.
  int tensor_named(const Snippet& name, bool output) const {
    std::vector<std::string> known;
    for (int t = 0; const TensorDeclaration& tensor : kernel_.signature.tensors) {
      if (tensor.output == output && known.emplace_back(tensor.name) == name.text) return t;
      ++t;
    }
    name.fail_at(0, fmt::format("'{}' is no {}; there are {}", name.text,
                                output ? "output" : "input", fmt::join(known, ", ")));
  }

  KernelArgument argument(Snippet text) const {
    const std::size_t colon = text.text.rfind(':');
    const std::string name(trim(std::string_view(text.text).substr(0, colon)));
    const Signature& signature = kernel_.signature;
    // From the end, since the kernel updates the output.
    for (int t = static_cast<int>(signature.tensors.size()); t-- > 0;) {
      if (signature.tensors[t].name != name) continue;
      if (colon != std::string::npos)
        text.fail_at(colon, "a tensor has its type in `inputs` or `outputs`");
      return {.item = t};
    }

    const int scalar = position_of(signature.scalars, name);
    KernelArgument argument{scalar >= 0 ? Parameter::Kind::scalar : Parameter::Kind::constant,
                            std::max(scalar, 0)};
    if (colon == std::string::npos) {
      std::vector<std::string> tensors;
      for (const TensorDeclaration& tensor : signature.tensors) tensors.push_back(tensor.name);
      text.fail_at(
          0,
          fmt::format("'{0}' is no tensor; a size or a scalar needs its type, as in '{0}: {1}'{2}",
                      name, scalar >= 0 ? "f32" : "i32", did_you_mean(name, tensors)));
    }
    std::string type(trim(std::string_view(text.text).substr(colon + 1)));
    argument.is_unsigned = type == "u32" || type == "u64";
    if (argument.is_unsigned) type[0] = 'i';
    const std::optional<DType> dtype = find_dtype(type);
    if (!dtype || size_of(*dtype) < 4)
      text.fail_at(colon + 1, "an argument's type is i32, i64, u32, u64, f32 or f64");
    argument.dtype = *dtype;
    if (scalar < 0) {
      text.text.resize(colon);
      argument.value.emplace(text, names_);
    } else if (is_integer(*dtype) && !signature.scalars[scalar].integer) {
      text.fail_at(colon + 1, name + " is not an integer in [scalars]");
    }
    return argument;
  }

  std::vector<Expression> axes(std::string_view key) const {
    std::vector<Expression> all;
    for (const toml::node* item : items(required(key))) {
      if (all.size() == 3) fail_at(item->source(), "a launch has at most three axes");
      all.push_back(expression(*item));
    }
    return all;
  }

  void read_launch() {
    constexpr std::size_t kMostArguments = 128;
    for (const Snippet& text : texts(reader_, &required("arguments"))) {
      if (kernel_.arguments.size() == kMostArguments)
        text.fail_at(0, fmt::format("too many arguments; the limit is {}", kMostArguments));
      kernel_.arguments.push_back(argument(text));
    }
    for (int t = 0; const TensorDeclaration& tensor : kernel_.signature.tensors) {
      const auto is_it = [&](const KernelArgument& each) {
        return each.kind == Parameter::Kind::tensor && each.item == t;
      };
      if (tensor.output && std::ranges::none_of(kernel_.arguments, is_it)) {
        fail_at(required("arguments").source(),
                fmt::format("the arguments lack the output {}", tensor.name));
      }
      ++t;
    }
    for (const auto& [symbol, node] : entries(table_.get("constant"))) {
      if (kernel_.language == Language::c || kernel_.language == Language::opencl) {
        symbol.fail_at(
            0, "only CUDA and HIP have symbols in constant memory; pass the tensor as an argument");
      }
      if (!is_identifier(symbol.text)) symbol.fail_at(0, "this cannot be a variable's name");
      kernel_.symbols.emplace_back(symbol.text, tensor_named(reader_.text(*node), false));
    }

    if (kernel_.language == Language::c) {
      for (const char* key : {"grid", "block", "shared"}) {
        if (table_.contains(key) && !items(table_.at(key), true).empty())
          fail_at(table_.at(key).source(),
                  fmt::format("a C function is called once, so it has no '{}'", key));
      }
      return;
    }
    kernel_.grid = axes("grid");
    kernel_.block = axes("block");
    if (const toml::node* shared = table_.get("shared")) kernel_.shared_bytes = expression(*shared);
  }

  static std::optional<double> tolerance(const toml::node* node) {
    if (node == nullptr) return std::nullopt;
    const double value = node->value_or(-1.0);
    if (!node->is_number() || !std::isfinite(value) || value < 0)
      fail_at(node->source(), "a tolerance is a number, 0 or more");
    return value;
  }

  void read_check() {
    const toml::table& check = reader_.table("check");
    require_known_keys(check, kCheckKeys, "[check]");
    for (const bool output : {false, true}) {
      for (const auto& [name, node] : entries(check.get(output ? "outputs" : "inputs"))) {
        kernel_.data[tensor_named(name, output)] = {.kind = TensorData::Kind::npy_file,
                                                    .file = reader_.text(*node)};
        if (output && kernel_.formulas)
          name.fail_at(0, "`compute` already says what the outputs are; drop one of the two");
      }
    }
    const bool has_expected = !entries(check.get("outputs")).empty();
    for (int t = 0; const TensorDeclaration& tensor : kernel_.signature.tensors) {
      if (tensor.output) {
        kernel_.tolerances[t] = {tolerance(check.get("rtol")), tolerance(check.get("atol"))};
      } else if (has_expected && !kernel_.data.contains(t)) {
        fail_at(
            check.at("outputs").source(),
            fmt::format("expected outputs hold only for known inputs; add inputs.{0} = \"{0}.npy\"",
                        tensor.name));
      }
      ++t;
    }
    for (const Snippet& name : texts(reader_, check.get("skip"), true)) {
      kernel_.unchecked.insert(tensor_named(name, true));
      if (kernel_.unchecked.size() == kernel_.tolerances.size())
        name.fail_at(0, "at least one output must be checked");
    }
  }

  const OperatorFile& file_;
  const OperatorReader reader_;
  const toml::table& table_;
  KernelDefinition kernel_;
  NameScope names_;
};

}  // namespace

bool is_kernel_file(const OperatorFile& file) {
  return file.source.find("kernel") != std::string::npos &&
         parse_toml(file.source, file.name).contains("kernel");
}

KernelDefinition parse_kernel_file(const OperatorFile& file) {
  return KernelFileReader(file).read();
}

}  // namespace warpfold
