#pragma once

#include <array>
#include <atomic>
#include <deque>
#include <map>
#include <memory>
#include <tuple>

#include "runtime/cache.hpp"
#include "runtime/reader.hpp"

namespace warpfold {

// What is behind a warpfold_bundle. Any number of threads may use it.
class OpenBundle {
 public:
  // What is behind a warpfold_operator. It points into itself, so it never moves.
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

  // loading_mutex guards all below. A plan that is in the cache does not wait for it.
  BundleReader reader_;
  std::array<Backend, 4> backends_;  // By Api.
  std::map<std::size_t, Catalogue> catalogues_;
  // By API, context and checksum. Code stays while the bundle is open, since work that was queued,
  // or captured in a graph, outlives its plan.
  std::map<std::tuple<Api, std::uint64_t, std::string>, std::shared_ptr<LoadedCode>> loaded_;
};

}  // namespace warpfold
