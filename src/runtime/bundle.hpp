#pragma once

#include <array>
#include <atomic>
#include <deque>
#include <map>
#include <memory>
#include <tuple>

#include "runtime/cache.hpp"
#include "runtime/reader.hpp"

// An open bundle: it finds operators by name, and chooses, loads and caches a plan for each call.
namespace warpfold {

// The implementation of warpfold_bundle. It is thread-safe.
class OpenBundle {
 public:
  // The implementation of warpfold_operator. It points into itself, so it must not move.
  struct Operator : warpfold_operator {
    Operator(OpenBundle& of, std::size_t at, const Signature& declared);
    Operator(const Operator&) = delete;
    Operator& operator=(const Operator&) = delete;

    OpenBundle& bundle;
    std::size_t position;
    std::shared_ptr<const Signature> signature;
    std::deque<warpfold_tensor_info> tensor_infos;
    std::deque<warpfold_scalar_info> scalar_infos;
    std::vector<const warpfold_tensor_info*> tensor_list;
    std::vector<const warpfold_scalar_info*> scalar_list;
  };

  explicit OpenBundle(const std::filesystem::path& path);

  const std::deque<Operator>& operators() const { return operators_; }
  const Operator& find(std::string_view name) const;
  Prepared::Handle prepare(const Operator& op, const PrepareCall& call);

 private:
  struct Backend {
    std::atomic<Platform*> ready = nullptr;
    std::shared_ptr<Platform> platform;
    std::map<int, DeviceInfo> devices;
  };

  Platform& platform(Api api);
  Prepared::Handle make_plan(const Operator& op, const PrepareCall& call, Place place,
                             std::uint64_t context);
  std::shared_ptr<LoadedCode> load(const Choice& choice, Place place, std::uint64_t context);

  PlanCache cache_;
  std::deque<Operator> operators_;

  // loading_mutex guards the members below. A call that hits the plan cache does not take it.
  BundleReader reader_;
  std::array<Backend, 4> backends_;  // Indexed by Api.
  std::map<std::size_t, Catalogue> catalogues_;
  // Keyed by API, context and checksum. Code stays loaded while the bundle is open, because
  // launches that were queued, or captured in a graph, may outlive their plan.
  std::map<std::tuple<Api, std::uint64_t, std::string>, std::shared_ptr<LoadedCode>> loaded_;
};

}  // namespace warpfold
