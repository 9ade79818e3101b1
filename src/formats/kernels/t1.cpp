// Reads T1, the input format of Kernel Tuner and KTT. The two read it differently; a file with a
// ProblemSize is taken to be Kernel Tuner's.

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "formats/kernels/definition.hpp"
#include "formats/kernels/located_json.hpp"

namespace warpfold {
namespace {

class T1Reader {
 public:
  explicit T1Reader(const OperatorFile& file) : json_(file) {}

  KernelDefinition read() && {
    if (!json_.root().contains("ConfigurationSpace")) {
      json_.refuse(json_.root(),
                   "a .json file is read as T1, and this one has no 'ConfigurationSpace'");
    }
    const Node& spec = json_.at(json_.root(), "KernelSpecification");
    kernel_.is_t1 = true;
    kernel_.is_kernel_tuners = json_.find(spec, "ProblemSize") != nullptr;
    read_space(json_.at(json_.root(), "ConfigurationSpace"), spec);
    read_compilation(spec);
    read_launch(spec);
    read_arguments(spec);
    for (const Node& reference : json_.list(spec, "ReferenceArguments")) read_reference(reference);
    for (const Node& budget : json_.list(json_.root(), "Budget")) read_budget(budget);
    return std::move(kernel_);
  }

 private:
  using Node = LocatedJson::Node;
  struct Type {
    DType dtype;
    std::int64_t lanes;
    bool is_unsigned;
  };

  // One of `words`, which is the first if the key is absent.
  std::string choice(const Node& object, const char* key,
                     std::initializer_list<std::string_view> words) const {
    const Node* node = json_.find(object, key);
    if (node == nullptr) return std::string(*words.begin());
    std::string word = json_.text(*node).text;
    if (std::ranges::count(words, word) == 0) {
      json_.refuse(*node,
                   fmt::format("{} is '{}'; warpfold takes {}", key, word, fmt::join(words, ", ")));
    }
    return word;
  }

  std::vector<Value> values_of(const Node& parameter) const {
    const Node& node = json_.at(parameter, "Values");
    Snippet text = json_.text(node.is_array() ? json_.at(parameter, "Name") : node);
    if (node.is_array()) text.text = node.dump();
    const Value list = Expression(text, {}).evaluate({}, kMostStepsOnce);
    std::vector<Value> values = list.items() != nullptr ? *list.items() : std::vector{list};
    if (const Node* given = json_.find(parameter, "Default")) {
      const auto first = std::ranges::find_if(values, [&](const Value& value) {
        return *given == value.text() ||
               (value.is_number() &&
                (given->is_boolean() ? *given == value.is_true() : *given == value.number()));
      });
      if (first != values.end()) std::rotate(values.begin(), first, first + 1);
    }
    return values;
  }

  void read_space(const Node& space, const Node& spec) {
    json_.at(space, "TuningParameters");
    for (const Node& parameter : json_.list(space, "TuningParameters")) {
      kernel_.add_knob(json_.text(json_.at(parameter, "Name")), values_of(parameter));
    }
    names_ = kernel_.names();
    // In a size, a knob's name stands for all its values.
    for (const KernelKnob& knob : kernel_.knobs)
      size_names_.constants[knob.name.text] = Value::list(knob.values);
    std::vector<Value> sizes;
    for (const Node& size : json_.list(spec, "ProblemSize")) {
      const Expression expression(json_.text(size), names_);
      if (!expression.variables().empty()) break;
      sizes.push_back({expression.whole()});
    }
    names_.constants["ProblemSize"] = size_names_.constants["ProblemSize"] = Value::list(sizes);
    for (const Node& condition : json_.list(space, "Conditions")) {
      kernel_.add_constraint(json_.text(json_.at(condition, "Expression")), names_);
    }
  }

  void read_compilation(const Node& spec) {
    json_.at(spec, "Language");
    const std::string language = choice(spec, "Language", {"OpenCL", "CUDA", "HIP"});
    kernel_.language = language == "OpenCL" ? Language::opencl
                       : language == "CUDA" ? Language::cuda
                                            : Language::hip;
    kernel_.source = json_.text(json_.at(spec, "KernelFile"));
    kernel_.entry = json_.text(json_.at(spec, "KernelName"));
    kernel_.signature.name = kernel_.entry.text.substr(0, kernel_.entry.text.find('<'));
    for (const Node& option : json_.list(spec, "CompilerOptions"))
      kernel_.options.push_back(json_.text(option));
  }

  Snippet axis_of(const Node& sizes, const char* axis) const {
    if (const Node* size = json_.find(sizes, axis)) return json_.text(*size);
    Snippet one = json_.text(json_.at(sizes, "X"));
    one.text = "1";
    return one;
  }

  // Parses it alone first, so that an error has its own place.
  std::string bracketed(const Snippet& part) const {
    return fmt::format("({})", Expression(part, names_).snippet().text);
  }

  Snippet kernel_tuners_grid(const Node& spec, std::size_t a, const Snippet& threads) const {
    const std::span<const Node> sizes = json_.list(spec, "ProblemSize");
    Snippet blocks = a < sizes.size() ? json_.text(sizes[a]) : Snippet{"1"};
    std::vector<std::string> divisors;
    for (const Node& each : json_.list(spec, std::array{"GridDivX", "GridDivY", "GridDivZ"}[a])) {
      divisors.push_back(bracketed(json_.text(each)));
    }
    if (divisors.empty()) divisors.push_back(bracketed(threads));
    blocks.text = fmt::format("cdiv({}, {})", bracketed(blocks), fmt::join(divisors, " * "));
    return blocks;
  }

  void define_unless_knob(const std::string& name, const Expression& value) {
    if (!names_.variables.contains(name)) kernel_.defines.emplace_back(name, value);
  }

  void read_launch(const Node& spec) {
    const bool counts_threads =
        json_.find(spec, "GlobalSizeType") == nullptr
            ? kernel_.language == Language::opencl
            : choice(spec, "GlobalSizeType", {"OpenCL", "CUDA", "Vulkan"}) == "OpenCL";
    for (std::size_t a = 0; a < 3; ++a) {
      const char* axis = std::array{"X", "Y", "Z"}[a];
      const Snippet threads = axis_of(json_.at(spec, "LocalSize"), axis);
      kernel_.block.emplace_back(threads, names_);
      if (kernel_.is_kernel_tuners) {
        kernel_.grid.emplace_back(kernel_tuners_grid(spec, a, threads), names_);
        define_unless_knob(fmt::format("grid_size_{}", "xyz"[a]), kernel_.grid.back());
        define_unless_knob(fmt::format("block_size_{}", "xyz"[a]), kernel_.block.back());
        continue;
      }
      Snippet blocks = axis_of(json_.at(spec, "GlobalSize"), axis);
      if (counts_threads)
        blocks.text = fmt::format("{} / {}", bracketed(blocks), bracketed(threads));
      kernel_.grid.emplace_back(blocks, names_);
    }
    if (kernel_.is_kernel_tuners) define_unless_knob("kernel_tuner", Expression({"1"}, {}));
    if (const Node* shared = json_.find(spec, "SharedMemory"))
      kernel_.shared_bytes.emplace(json_.text(*shared), names_);
  }

  Type type_of(const Node& argument) const {
    static const std::map<std::string, DType> types = {
        {"bool", DType::boolean}, {"int8", DType::i8},    {"uint8", DType::u8},
        {"int32", DType::i32},    {"uint32", DType::i32}, {"int64", DType::i64},
        {"uint64", DType::i64},   {"half", DType::f16},   {"float", DType::f32},
        {"double", DType::f64}};
    const std::string word = json_.text(json_.at(argument, "Type")).text;
    for (const auto& [name, dtype] : types) {
      if (word == name) return {dtype, 1, word.starts_with('u')};
      for (const int lanes : {2, 4, 8, 16}) {
        if (is_float(dtype) && word == name + std::to_string(lanes)) return {dtype, lanes, false};
      }
    }
    json_.refuse(json_.at(argument, "Type"), fmt::format("warpfold has no type '{}'", word));
  }

  TensorData data_of(const Node& argument) const {
    using enum TensorData::Kind;
    const std::string fill =
        choice(argument, "FillType", {"Constant", "Random", "Generator", "BinaryRaw"});
    if (fill == "BinaryRaw")
      return {.kind = raw_file, .file = json_.text(json_.at(argument, "DataSource"))};
    if (fill == "Generator") {
      return {.kind = generator,
              .generator = Expression(json_.text(json_.at(argument, "DataSource")),
                                      {.variables = {{"i", 0}}})};
    }
    const Node* value = json_.find(argument, "FillValue");
    if (fill == "Constant") return {constant, value != nullptr ? json_.number(*value) : 0};
    return {kernel_.is_kernel_tuners ? normal : uniform,
            value != nullptr ? json_.number(*value) : 1};
  }

  // Each vector has one axis, and those of one length share an index.
  int add_tensor(const Node& argument, const std::string& name, bool output) {
    constexpr std::size_t kMostLengths = 31;
    const Type type = type_of(argument);
    const Node& size = json_.at(argument, "Size");
    const std::int64_t count = Expression(json_.text(size), size_names_).whole({}, kMostStepsOnce);
    if (count < 1 || count > kMaxElements / type.lanes)
      json_.refuse(size, "a size is a whole number from 1 to 2^40");
    Signature& signature = kernel_.signature;
    const std::int64_t length = count * type.lanes;
    const auto index =
        static_cast<int>(std::ranges::find(signature.sizes, length) - signature.sizes.begin());
    if (index == kMostLengths)
      json_.refuse(size,
                   fmt::format("the vectors have too many lengths; the limit is {}", kMostLengths));
    if (index == std::ssize(signature.sizes)) {
      signature.sizes.push_back(length);
      signature.indices.push_back(fmt::format("n{}", index));
      signature.nests.push_back(only(index));
      signature.counted |= only(index);
    }
    signature.tensors.push_back({name, {index}, output, type.dtype});
    kernel_.layouts[name] = contiguous(type.dtype, {length});
    return static_cast<int>(signature.tensors.size()) - 1;
  }

  KernelArgument scalar(const Node& argument) const {
    const Type type = type_of(argument);
    if (type.lanes != 1 || size_of(type.dtype) < 4)
      json_.refuse(argument, "a scalar must be an integer or a real of 32 or 64 bits");
    return {Parameter::Kind::constant, 0, type.dtype,
            Expression(json_.text(json_.at(argument, "FillValue")), names_), type.is_unsigned};
  }

  void read_arguments(const Node& spec) {
    const std::span<const Node> arguments = json_.list(spec, "Arguments");
    if (arguments.size() > kMaxTensors)
      json_.refuse(spec, fmt::format("too many arguments; the limit is {}", kMaxTensors));
    struct Written {
      const Node* argument;
      std::string name;
      std::size_t position;
      std::optional<int> input;
    };
    std::vector<Written> written;
    std::set<std::string> seen;
    for (const Node& argument : arguments) {
      const std::size_t position = kernel_.arguments.size();
      const std::string memory = choice(argument, "MemoryType", {"Vector", "Scalar"});
      kernel_.arguments.push_back(memory == "Scalar" ? scalar(argument) : KernelArgument());
      if (memory == "Scalar") continue;

      const Node* given = json_.find(argument, "Name");
      const std::string name =
          given != nullptr ? json_.text(*given).text : fmt::format("argument{}", position);
      if (!seen.insert(name).second)
        json_.refuse(argument, fmt::format("two arguments are named {}", name));
      const std::string access =
          choice(argument, "AccessType", {"ReadWrite", "ReadOnly", "WriteOnly"});
      std::optional<int> input;
      if (access != "WriteOnly") {
        input = kernel_.arguments.back().item = add_tensor(argument, name, false);
        kernel_.data[*input] = data_of(argument);
      }
      const Node* marked = json_.find(argument, "Output");
      if (access != "ReadOnly" || (marked != nullptr && *marked == 1))
        written.push_back({&argument, name, position, input});
      if (const Node* kind = json_.find(argument, "MemType");
          kind != nullptr && *kind == "Constant" && input && kernel_.language != Language::opencl) {
        if (!is_identifier(name))
          json_.refuse(argument, fmt::format("'{}' cannot be a variable's name", name));
        kernel_.symbols.emplace_back(name, *input);
      }
    }
    if (written.empty())
      json_.refuse(spec,
                   "no argument is written, so nothing could be checked; give one the AccessType "
                   "WriteOnly or ReadWrite");
    for (const auto& [argument, name, position, input] : written) {
      const int output = kernel_.arguments[position].item = add_tensor(*argument, name, true);
      if (input) kernel_.updates.push_back({output, *input});
    }
  }

  void read_reference(const Node& reference) {
    const Node& target = json_.at(reference, "TargetName");
    const std::vector<TensorDeclaration>& tensors = kernel_.signature.tensors;
    const auto found = std::ranges::find_if(tensors, [&](const TensorDeclaration& tensor) {
      return tensor.output && target == tensor.name;
    });
    if (found == tensors.end()) json_.refuse(target, "no argument of this name is written");
    const auto t = static_cast<int>(found - tensors.begin());
    kernel_.data[t] = data_of(reference);
    const Node* threshold = json_.find(reference, "ValidationThreshold");
    if (threshold == nullptr) return;
    const double most = std::abs(json_.number(*threshold));
    const std::string method =
        choice(reference, "ValidationMethod",
               {"SideBySideComparison", "AbsoluteDifference", "SideBySideRelativeComparison"});
    kernel_.tolerances[t] =
        method == "SideBySideRelativeComparison" ? Tolerance{most, 0} : Tolerance{0, most};
  }

  void read_budget(const Node& budget) {
    const std::string type =
        choice(budget, "Type", {"TuningDuration", "ConfigurationCount", "ConfigurationFraction"});
    const double value = json_.number(json_.at(budget, "BudgetValue"));
    if (value <= 0) json_.refuse(budget, "a budget must be more than 0");
    (type == "TuningDuration"       ? kernel_.seconds
     : type == "ConfigurationCount" ? kernel_.trials
                                    : kernel_.share) = value;
  }

  const LocatedJson json_;
  KernelDefinition kernel_;
  NameScope names_;
  NameScope size_names_;
};

}  // namespace

KernelDefinition parse_t1(const OperatorFile& file) { return T1Reader(file).read(); }

}  // namespace warpfold
