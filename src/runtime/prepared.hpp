#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "devices/code.hpp"
#include "runtime/call.hpp"
#include "runtime/choose.hpp"
#include "runtime/index_check.hpp"

// A kernel that has been chosen and loaded for a call, ready to be launched any number of times.
namespace warpfold {

// A binary that is loaded into one of the caller's device contexts.
struct LoadedCode {
  // That context must be current.
  LoadedCode(std::shared_ptr<Platform> on, int device, std::uint64_t in, const Binary& binary);
  LoadedCode(const LoadedCode&) = delete;
  LoadedCode& operator=(const LoadedCode&) = delete;
  ~LoadedCode();

  std::shared_ptr<Platform> platform;
  int ordinal;
  std::uint64_t context;
  std::unique_ptr<Code> code;
};

// The implementation of warpfold_plan. Everything that does not depend on a launch's addresses and
// scalars is computed in advance.
class Prepared : public warpfold_plan {
 public:
  struct Release {
    void operator()(const Prepared* plan) const {
      if (plan->holders_.fetch_sub(1, std::memory_order_acq_rel) == 1) delete plan;
    }
  };
  // The reference count is intrusive, since a C caller holds a raw pointer.
  using Handle = std::unique_ptr<const Prepared, Release>;

  // A plan that launches nothing, for a problem whose outputs are all empty.
  Prepared(std::shared_ptr<const Signature> signature, const Problem& problem, DLDevice on);
  // The code's context must be current. Throws DeviceError if the device cannot run the launches.
  Prepared(std::shared_ptr<const Signature> signature, const Choice& choice, DLDevice on,
           std::shared_ptr<LoadedCode> loaded, std::shared_ptr<const IndexUses> index_uses);

  Handle share() const {
    holders_.fetch_add(1, std::memory_order_relaxed);
    return Handle(this);
  }

  bool may_alias(std::size_t output, std::size_t input) const;
  void launch(std::span<const DLTensor* const> given, const warpfold_launch_options& options) const;

 private:
  struct Operand {
    Layout layout;            // With the alignment that the kernels need.
    std::int64_t before = 0;  // Layout::bytes_before, cached.
    std::int64_t bytes = 0;
    DLTensor descriptor{.device = {kDLCPU, 0}};
  };
  struct Step {
    Dispatch dispatch;
    void* kernel;
  };

  void check_tensor(std::size_t t, const DLTensor* given) const;
  void check_memory(std::span<const DLTensor* const> given,
                    const warpfold_launch_options& options) const;
  void check_scalars(const warpfold_launch_options& options) const;

  mutable std::atomic<std::size_t> holders_ = 1;
  std::shared_ptr<const Signature> signature_;
  std::optional<Place> place_;
  std::vector<Operand> operands_;
  std::vector<const DLTensor*> descriptors_;
  std::string config_;
  std::string label_;
  std::string model_;
  TunedScalars tuned_scalars_;
  std::vector<int> required_scalars_;

  std::shared_ptr<LoadedCode> loaded_;
  // CPU only: on a GPU it would have to synchronise.
  std::unique_ptr<const IndexCheck> index_check_;
  std::vector<Alias> aliases_;
  std::vector<Alias> updates_;
  std::vector<Parameter> parameters_;
  std::vector<std::uint64_t> slots_;  // Sizes, strides, and offsets into the scratch memory.
  std::vector<std::uint8_t> sizes_;
  std::vector<Step> steps_;
};

}  // namespace warpfold
