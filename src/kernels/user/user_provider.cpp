#include "kernels/user/user_provider.hpp"

#include <fmt/format.h>
#include <strings.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <ranges>

#include "base/files.hpp"
#include "base/numbers.hpp"
#include "formats/kernels/includes.hpp"
#include "kernels/generated/generated.hpp"
#include "kernels/user/instance.hpp"
#include "kernels/user/knob_space.hpp"
#include "kernels/user/user_oracle.hpp"
#include "measure/memory_check.hpp"
#include "problem/distance.hpp"
#include "target/machine.hpp"

namespace warpfold {
namespace {

struct LanguageFacts {
  const char* name;
  Backend backend;
};

LanguageFacts facts_of(Language language) {
  constexpr std::array<LanguageFacts, 4> kFacts = {{{"C", Backend::cpu},
                                                    {"OpenCL C", Backend::opencl},
                                                    {"CUDA C", Backend::nvptx},
                                                    {"HIP", Backend::rocm}}};
  return kFacts[static_cast<std::size_t>(language)];
}

// All that decides a config's code, or its verdict. Comments and the files' places do not.
std::string meaning_of(const KernelDefinition& kernel, const KernelPackage& package) {
  std::string text = fmt::format("{} {} {}\n", facts_of(kernel.language).name, kernel.entry.text,
                                 kernel.formulas ? kernel.formulas->meaning() : "");
  const auto add = [&](const auto&... parts) { ((text += fmt::format("{}\x1f", parts)), ...); };
  const auto joined = [](const auto& items) { return fmt::to_string(fmt::join(items, ",")); };
  const auto add_all = [&](const char* label, const std::vector<Expression>& expressions) {
    for (const Expression& expression : expressions) add(label, expression.snippet().text);
  };
  const auto text_of = [](const std::optional<Expression>& each) {
    return each ? each->snippet().text : "";
  };
  for (const TensorDeclaration& tensor : kernel.signature.tensors)
    add(joined(tensor.indices), tensor.output, static_cast<int>(tensor.role));
  add(joined(kernel.signature.indices), kernel.is_kernel_tuners, text_of(kernel.shared_bytes));
  for (const Snippet& option : kernel.options) add("option", option.text);
  for (const auto& [name, value] : kernel.defines) add("define", name, value.snippet().text);
  for (const auto [output, input] : kernel.updates) add("update", output, input);
  for (const KernelArgument& each : kernel.arguments)
    add(static_cast<int>(each.kind), each.item, name(each.dtype), text_of(each.value));
  for (const auto& [name, tensor] : kernel.symbols) add("symbol", name, tensor);
  add_all("grid", kernel.grid);
  add_all("block", kernel.block);
  add_all("constraint", kernel.constraints);
  for (const KernelKnob& knob : kernel.knobs) {
    add("knob", knob.name.text);
    for (const Value& value : knob.values) add(value.text());
  }
  for (const auto& [t, data] : kernel.data)
    add("data", t, static_cast<int>(data.kind), data.value, text_of(data.generator));
  for (const auto& [t, file] : package.data) add("file", t, file.hash);
  for (const auto& [t, each] : kernel.tolerances)
    add("tolerance", t, each.relative.value_or(-1), each.absolute.value_or(-1));
  add("skip", joined(kernel.unchecked));
  return fingerprint(text + package.source);
}

std::string reference_of(const KernelDefinition& kernel) {
  if (kernel.formulas) return "formulas";
  const bool has_outputs = std::ranges::any_of(
      kernel.data, [&](const auto& each) { return kernel.signature.tensors[each.first].output; });
  if (!has_outputs) return "the default config";
  return needs_default_config(kernel) ? "files and the default config" : "files";
}

// Whether the elements lie in the order of the declared indices, with no gaps.
bool is_dense(const TensorDeclaration& declared, const BoundTensor& tensor,
              const Problem& problem) {
  std::int64_t stride = 1;
  for (const int index : std::views::reverse(declared.indices)) {
    const std::vector<int> dims = problem.dims_of(only(index));
    for (const int d : std::views::reverse(dims)) {
      if (tensor.strides[d] != stride && problem.dims[d].size != 1) return false;
      stride *= problem.dims[d].size;
    }
  }
  return true;
}

// Plain C cannot assume more of a pointer than its element's alignment.
bool may_assume_alignment(const std::string& source) {
  return std::ranges::any_of(
      std::array{"intrin.h", "arm_neon.h", "aligned", "vector_size", "ext_vector_type", "asm"},
      [&](const char* word) { return source.find(word) != source.npos; });
}

Provider generated_from(const KernelDefinition& kernel, const OperatorFile& file) {
  if (!kernel.formulas) return nullptr;
  Operator op = *kernel.formulas;
  op.signature.name += "_generated";
  op.source = pack({.file = file, .is_generated = true});
  return make_generated(std::move(op), facts_of(kernel.language).backend);
}

class UserProvider final : public KernelProvider {
 public:
  UserProvider(KernelDefinition kernel, KernelPackage package, std::string name,
               std::vector<std::string> paths = {})
      : kernel_(std::make_shared<KernelDefinition>(std::move(kernel))),
        package_(std::move(package)),
        file_{pack(package_), std::move(name)},
        meaning_(meaning_of(*kernel_, package_)),
        about_{reference_of(*kernel_), needs_default_config(*kernel_),
               kernel_->layouts,       std::move(paths),
               kernel_->seconds,       kernel_->trials,
               kernel_->share} {}

  OperatorFile file() const override { return file_; }
  const Signature& signature() const override { return kernel_->signature; }
  std::string meaning() const override { return meaning_; }
  std::optional<Backend> default_backend() const override {
    return facts_of(kernel_->language).backend;
  }
  const UserKernel* user_kernel() const override { return &about_; }
  Provider generated() const override { return generated_from(*kernel_, package_.file); }

  ConfigSpace space(const Problem& problem, const Target& /*target*/) const override {
    require_plain(problem);
    return ConfigSpace({make_knob_space(*kernel_, index_sizes(signature(), problem),
                                        fmt::format("{} {}", signature().name, problem.label))});
  }

  Compiled build(const KernelSpace& space, const Config& config, Runner runner) const override {
    const Target& target = space.target();
    require_target(target);
    Compiled compiled{.code = fingerprint(space.format(config))};
    try {
      KernelInstance instance = instance_of(space, config);
      compiled.code = instance.code();
      if (const int threads = instance.plan.launches.front().threads;
          threads > target.max_threads) {
        fail<ArithmeticError>("a block has {} threads, and the device allows {}", threads,
                              target.max_threads);
      }
      std::vector<Binary> binaries = compile_instance(kernel_->language, instance, target, runner);
      // An export also asks for less alignment than the kernel was checked with.
      if (runner == Runner::bundle && kernel_->language == Language::c &&
          may_assume_alignment(package_.source)) {
        for (Guard::Operand& tensor : instance.plan.guard.tensors)
          tensor.alignment = kFullAlignment;
      }
      compiled.candidate = {std::move(instance.plan), std::move(binaries.front())};
      if (runner == Runner::bundle)
        compiled.alternatives.assign(binaries.begin() + 1, binaries.end());
    } catch (const ArithmeticError& error) {
      compiled.failure = {Status::constraints, error.what()};
    } catch (const CompileError& error) {
      compiled.failure = {Status::compile, error.what()};
    }
    return compiled;
  }

  Listing emit(const KernelSpace& space, const Config& config,
               std::optional<Form> asked) const override {
    const Form form = asked.value_or(Form::source);
    if (form != Form::source) require_target(space.target());
    const KernelInstance instance = instance_of(space, config);
    try {
      return {form == Form::source ? facts_of(kernel_->language).name : "",
              list_instance(kernel_->language, instance, space.target(), form), instance.code()};
    } catch (const CompileError& error) {
      throw InputError(error.what());
    }
  }

  Macros macros(const KernelSpace& space, const Config& config) const override {
    return instantiate(*kernel_, {}, space.problem(), config.front()).macros;
  }

  Oracle oracle(const Problem& problem, std::uint64_t seed, GivenInputs given) const override {
    return make_user_oracle(kernel_, package_.data, problem, seed, std::move(given));
  }

  void validate(const Problem& problem) const override {
    if (!package_.missing.empty()) throw InputError(package_.missing);
    for (const KernelArgument& argument : kernel_->arguments) {
      if (argument.kind != Parameter::Kind::scalar || argument.dtype != DType::i32) continue;
      if (std::abs(problem.scalars[argument.item]) > INT32_MAX)
        fail("{} does not fit the 32 bits of its argument",
             signature().scalars[argument.item].name);
    }
  }

  std::optional<std::string> find_bad_index(const Problem& problem,
                                            std::span<const Tensor> inputs) const override {
    return kernel_->formulas ? generated()->find_bad_index(problem, inputs) : std::nullopt;
  }

  IndexUses index_uses() const override {
    return kernel_->formulas ? generated()->index_uses() : IndexUses();
  }

 private:
  KernelInstance instance_of(const KernelSpace& space, const Config& config) const {
    if (!package_.missing.empty()) throw InputError(package_.missing);
    return instantiate(*kernel_, package_.source, space.problem(), config.front());
  }

  void require_target(const Target& target) const {
    if (api_of(target.backend) == api_of(*default_backend())) return;
    fail("{} is in {}, which {} does not run; pass --target {}", signature().name,
         facts_of(kernel_->language).name, target.spelling(), name(*default_backend()));
  }

  void require_plain(const Problem& problem) const {
    const std::string& name = signature().name;
    if (problem.any_layout || problem.batch_invariant ||
        std::ranges::any_of(problem.dims, &Dim::dynamic)) {
      fail(
          "{} is your own kernel, so it runs only at the exact sizes that it was checked at; tune "
          "a list of them, such as {{256,512}}x64",
          name);
    }
    for (std::size_t t = 0; t < problem.tensors.size(); ++t) {
      const BoundTensor& tensor = problem.tensors[t];
      const TensorDeclaration& declared = signature().tensors[t];
      if (!tensor.present)
        fail("{} is your own kernel, so it needs the input {}", name, declared.name);
      if (tensor.layout.elements() == 0)
        fail("{} is empty, which leaves nothing to tune", declared.name);
      if (!is_dense(declared, tensor, problem))
        fail("{} takes no strides, so {} must be contiguous, with its axes in the declared order",
             name, declared.name);
    }
    for (const auto [output, input] : kernel_->updates) {
      if (problem.tensors[output].layout.dtype != problem.tensors[input].layout.dtype) {
        fail("{} is updated in place, so it must keep its type", signature().tensors[input].name);
      }
    }
  }

  std::shared_ptr<const KernelDefinition> kernel_;
  KernelPackage package_;
  OperatorFile file_;
  std::string meaning_;
  UserKernel about_;
};

// Adds the place that names a file to any error in reading it.
void reading(const Snippet& name, const auto& read) try {
  read();
} catch (const InputError& error) {
  name.fail_at(0, error.what());
}

// Fills in the layouts of the data files, and their places and hashes unless the package has them.
void read_data_files(const std::filesystem::path& folder, KernelDefinition& kernel,
                     KernelPackage& package, std::vector<std::string>& paths) {
  for (const auto& [t, data] : kernel.data) {
    if (data.kind != TensorData::Kind::npy_file && data.kind != TensorData::Kind::raw_file)
      continue;
    reading(data.file, [&] {
      const std::string path = package.data.contains(t)
                                   ? package.data[t].path
                                   : std::filesystem::absolute(folder / data.file.text).string();
      if (std::error_code error; std::filesystem::is_other(path, error))
        fail("{} is not a plain file", path);
      require_memory(path);
      const std::string bytes = read_file(paths.emplace_back(path));
      const Layout layout = parse_data_file(kernel, t, bytes).layout;
      const std::string& name = kernel.signature.tensors[t].name;
      const Layout& known = kernel.layouts.try_emplace(name, layout).first->second;
      if (known.shape != layout.shape || known.dtype != layout.dtype)
        fail("{} has another shape or type as an input", name);
      package.data.try_emplace(t, KernelPackage::DataFile{path, fingerprint(bytes)});
    });
  }
}

WholeSource read_source(const std::filesystem::path& folder, const KernelDefinition& kernel) {
  std::vector<std::string> include_folders;
  split_options(kernel, include_folders);
  WholeSource source;
  reading(kernel.source,
          [&] { source = read_with_includes(folder, kernel.source.text, include_folders); });
  return source;
}

}  // namespace

Provider load_user_kernel(const OperatorFile& file) {
  const std::filesystem::path path = file.name;
  if (language_of(file.name)) {
    fail(
        "{0} is a kernel's source. Describe its tensors, launch and knobs in a kernel file, with "
        "source = \"{1}\" under [kernel], and pass that; see docs/kernels.md",
        file.name, path.filename().string());
  }
  // The nodes of a fleet get a package in place of the file.
  const std::optional<KernelPackage> packed = unpack(file.source);
  KernelPackage package = packed.value_or(KernelPackage{
      strcasecmp(path.extension().c_str(), ".json") == 0, {file.source, path.filename()}});
  if (!packed && !package.is_t1 && !is_kernel_file(file)) return nullptr;
  const OperatorFile& own = packed ? package.file : file;
  KernelDefinition kernel = package.is_t1 ? parse_t1(own) : parse_kernel_file(own);
  std::vector<std::string> paths;
  try {
    if (!packed) {
      WholeSource source = read_source(path.parent_path(), kernel);
      package.source = std::move(source.text);
      paths = std::move(source.paths);
    }
    read_data_files(path.parent_path(), kernel, package, paths);
  } catch (const InputError& error) {
    if (!package.is_t1) throw;
    package.missing = error.what();
  }
  return std::make_shared<UserProvider>(std::move(kernel), std::move(package), file.name,
                                        std::move(paths));
}

Provider unpack_user_kernel(const OperatorFile& file) {
  std::optional<KernelPackage> package = unpack(file.source);
  if (!package) return nullptr;
  KernelDefinition kernel =
      package->is_t1 ? parse_t1(package->file) : parse_kernel_file(package->file);
  if (package->is_generated) return generated_from(kernel, package->file);
  return std::make_shared<UserProvider>(std::move(kernel), std::move(*package), file.name);
}

}  // namespace warpfold
