#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/outcome.hpp"
#include "measure/candidate.hpp"
#include "measure/oracle.hpp"
#include "problem/index_uses.hpp"
#include "space/config_space.hpp"
#include "target/target.hpp"

// The interface between the tuner and a kind of kernel. Searching, measuring, logging, reporting
// and exporting see kernels only through it.
namespace warpfold {

class KernelSpace;

// What a config is compiled to run on.
enum class Runner {
  device,  // The device in this machine.
  emulator,
  bundle,  // For export: any device of the target's architecture, with any driver.
};

// The result of compiling one config.
struct Compiled {
  std::optional<Candidate> candidate;
  // For a bundle: binaries to try if the candidate's does not load.
  std::vector<Binary> alternatives;
  Outcome failure;  // Why there is no candidate.
  // A hash of the generated code. Configs that have the same one are measured only once.
  std::string code;
  double milliseconds = 0;
};

// A config's code, for people to read.
struct Listing {
  std::string language;  // "CUDA C", "PTX"
  std::string text;
  std::string code;  // The hash, as in Compiled.
};

// What a user's own kernel says of itself.
struct UserKernel {
  std::string reference;                  // "formulas", "files" or "the default config".
  bool needs_default = false;             // Some output is checked against the default config's.
  std::map<std::string, Layout> layouts;  // Of the tensors that its file fixes.
  std::vector<std::string> paths;         // The other files that it was read from.
  // The file's own budget, if it has one. `share` is of the space's configs.
  std::optional<double> seconds;
  std::optional<double> trials;
  std::optional<double> share;
};

using Macros = std::vector<std::pair<std::string, std::string>>;

// Describes a logged config in plain words, for reports.
using Explain = std::function<std::string(std::string_view config, bool on_cpu)>;

// Defines the configs of one operator and compiles them, for any problem and target. It must be
// thread-safe.
class KernelProvider {
 public:
  virtual ~KernelProvider() = default;

  // The operator's file. The log stores its source, from which child processes recreate the
  // provider.
  virtual OperatorFile file() const = 0;
  virtual const Signature& signature() const = 0;

  // A hash for the log's key. It must change whenever a config would compile to other code, but may
  // ignore names and comments. Operators that have the same hash share their trials.
  virtual std::string meaning() const = 0;

  // Throws InputError if the file does not fit the problem.
  virtual ConfigSpace space(const Problem& problem, const Target& target) const = 0;

  // Compiles a config. Throws InputError if a toolchain is missing; a config that the toolchain
  // rejects is a failure in the result.
  virtual Compiled build(const KernelSpace& space, const Config& config, Runner runner) const = 0;

  // A config's code as text. Without a `form` (IR, source, assembly), it picks the most readable
  // one that needs no vendor toolchain.
  virtual Listing emit(const KernelSpace& space, const Config& config,
                       std::optional<Form> form) const = 0;

  // The inputs to check candidates on, and their expected outputs. `given` holds the inputs that
  // the user supplied.
  virtual Oracle oracle(const Problem& problem, std::uint64_t seed, GivenInputs given) const = 0;

  // The rest is optional.

  // Throws InputError if no config could give the right result for this problem.
  virtual void validate(const Problem& /*problem*/) const {}

  // Describes an out-of-range value in an input that gathers take their positions from, if there is
  // one.
  virtual std::optional<std::string> find_bad_index(const Problem& /*problem*/,
                                                    std::span<const Tensor> /*inputs*/) const {
    return std::nullopt;
  }
  // What the runtime needs to make the same test from a bundle.
  virtual IndexUses index_uses() const { return {}; }

  // The back end to use if no target is asked for. Absent: that of the best device.
  virtual std::optional<Backend> default_backend() const { return std::nullopt; }

  // These three are for a user's own kernel: what it says of itself, the macros that its source is
  // compiled with, and the provider that generates kernels from its formulas, if it has any.
  virtual const UserKernel* user_kernel() const { return nullptr; }
  virtual Macros macros(const KernelSpace& /*space*/, const Config& /*config*/) const { return {}; }
  virtual std::shared_ptr<const KernelProvider> generated() const { return nullptr; }

  // The knob whose winning value reports plot across shapes.
  virtual std::string main_knob() const { return {}; }
  virtual Explain explainer(const Problem& /*problem*/) const {
    return [](std::string_view config, bool) { return std::string(config); };
  }
};

using Provider = std::shared_ptr<const KernelProvider>;

// A provider's configs for one problem on one target.
class KernelSpace : public ConfigSpace {
 public:
  KernelSpace(Provider provider, Problem problem, Target target)
      : ConfigSpace(provider->space(problem, target)),
        provider_(std::move(provider)),
        problem_(std::move(problem)),
        target_(std::move(target)) {}

  const KernelProvider& provider() const { return *provider_; }
  const Signature& signature() const { return provider_->signature(); }
  const Problem& problem() const { return problem_; }
  const Target& target() const { return target_; }

 private:
  Provider provider_;
  Problem problem_;
  Target target_;
};

// Compiles in this process. Throws CompileError.
Candidate build_candidate(const KernelSpace& space, const Config& config, Runner runner);

// A factory for one kind of provider. It returns null for a file of another kind.
using ProviderKind = std::function<Provider(const OperatorFile&)>;

// Registers a kind. Call it before starting any thread or serving as a child process.
void add_provider_kind(ProviderKind kind);

// A file that no registered kind accepts is a user's kernel, or else is read in warpfold's own
// formula language. Both throw InputError.
Provider parse_provider(const OperatorFile& file);
Provider load_provider(const std::string& name_or_path);

// For a logged config whose provider cannot be recreated, as the log's copy of its file is lost.
Explain default_explainer();

}  // namespace warpfold
