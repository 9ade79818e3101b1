#pragma once

#include <functional>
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
  device,  // The one in this machine.
  emulator,
  bundle,  // Any device of the target's architecture, with any driver.
};

struct Compiled {
  std::optional<Candidate> candidate;
  std::vector<Binary> alternatives;  // For a bundle: what to load where the candidate's will not.
  Outcome failure;                   // Why there is no candidate.
  std::string code;  // A fingerprint. Configs that have the same one are measured only once.
  double milliseconds = 0;
};

// A config's code, for people to read.
struct Listing {
  std::string language;  // "CUDA C", "PTX"
  std::string text;
  std::string code;  // As in Compiled.
};

// Puts a logged config into words.
using Explain = std::function<std::string(std::string_view config, bool on_cpu)>;

// One operator, for any problem and target. Any thread may use it.
class KernelProvider {
 public:
  virtual ~KernelProvider() = default;

  // The log stores the source, and child processes make the provider again from it.
  virtual OperatorFile file() const = 0;
  virtual const Signature& signature() const = 0;

  // A hash of what it computes, for the log's key. Operators that have the same one share trials.
  virtual std::string meaning() const = 0;

  // Throws InputError if the file does not fit the problem.
  virtual ConfigSpace space(const Problem& problem, const Target& target) const = 0;

  // Throws InputError if a toolchain is missing. If one refuses the config, the result says so.
  virtual Compiled build(const KernelSpace& space, const Config& config, Runner runner) const = 0;

  // With no form, it chooses the most readable that needs no vendor's toolchain.
  virtual Listing emit(const KernelSpace& space, const Config& config,
                       std::optional<Form> form) const = 0;

  virtual Oracle oracle(const Problem& problem, std::uint64_t seed, GivenInputs given) const = 0;

  // The rest is optional.

  // Throws InputError if no config could give the right result for this problem.
  virtual void validate(const Problem& /*problem*/) const {}

  // Describes an index among the inputs that is out of range, and gives a bundle the same test.
  virtual std::optional<std::string> find_bad_index(const Problem& /*problem*/,
                                                    std::span<const Tensor> /*inputs*/) const {
    return std::nullopt;
  }
  virtual IndexUses index_uses() const { return {}; }

  // For reports: the knob whose winning value they map over shapes, and configs in words.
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

// A kind of provider. It gives null for a file that is not of its kind.
using ProviderKind = std::function<Provider(const OperatorFile&)>;

// A program calls it before it starts any thread or serves as a child process.
void add_provider_kind(ProviderKind kind);

// A file that no added kind takes holds formulas. Both throw InputError.
Provider parse_provider(const OperatorFile& file);
Provider load_provider(const std::string& name_or_path);

// For a logged config whose recipe is lost or damaged.
Explain default_explainer();

}  // namespace warpfold
