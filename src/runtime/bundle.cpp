#include "runtime/bundle.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/suggest.hpp"
#include "runtime/element_types.hpp"
#include "runtime/fork.hpp"

namespace warpfold {
namespace {

bool has_nothing_to_write(const Problem& problem) {
  return std::ranges::all_of(problem.tensors, [](const BoundTensor& tensor) {
    return !tensor.output || tensor.layout.elements() == 0;
  });
}

// The errors of `bind` name command-line flags. Here those are option fields, so the dashes go.
Problem bind_call(const Signature& signature, const ProblemRequest& request) {
  try {
    return bind(signature, request);
  } catch (const InputError& error) {
    std::string message = error.what();
    for (auto at = message.find("--"); at != std::string::npos; at = message.find("--"))
      message.erase(at, 2);
    throw InputError(message);
  }
}

}  // namespace

OpenBundle::Operator::Operator(OpenBundle& of, std::size_t at, const Signature& declared)
    : warpfold_operator{},
      bundle(of),
      position(at),
      signature(std::make_shared<Signature>(declared)) {
  for (const TensorDeclaration& tensor : signature->tensors) {
    tensor_infos.push_back({tensor.name.c_str(), tensor.output ? 1 : 0, tensor.fallback ? 1 : 0});
    tensor_list.push_back(&tensor_infos.back());
  }
  for (const ScalarDeclaration& scalar : signature->scalars) {
    scalar_infos.push_back({scalar.name.c_str(), scalar.value, scalar.integer ? 1 : 0});
    scalar_list.push_back(&scalar_infos.back());
  }
  static_cast<warpfold_operator&>(*this) = {signature->name.c_str(), tensor_list.size(),
                                            tensor_list.data(), scalar_list.size(),
                                            scalar_list.data()};
}

OpenBundle::OpenBundle(const std::filesystem::path& path) : reader_(path) {
  for (const Signature& signature : reader_.signatures()) {
    operators_.emplace_back(*this, operators_.size(), signature);
  }
}

const OpenBundle::Operator& OpenBundle::find(std::string_view name) const {
  for (const Operator& op : operators_) {
    if (op.signature->name == name) return op;
  }
  std::vector<std::string_view> names;
  for (const Operator& op : operators_) names.emplace_back(op.name);
  fail<NoResult>("{} has no operator '{}'; it has {}{}", reader_.path(), name,
                 names.empty() ? "none" : fmt::to_string(fmt::join(names, ", ")),
                 did_you_mean(name, names));
}

Prepared::Handle OpenBundle::prepare(const Operator& op, const PrepareCall& call) {
  Place place = call.check(*op.signature);
  place.ordinal = platform(place.api).locate(call.tensors.front()->data, place.ordinal);
  const Platform::Scope scope(platform(place.api), place.ordinal);
  const PlanCache::Key key{op.position, scope.context(), call};
  if (Prepared::Handle known = cache_.find(key)) return known;

  const std::scoped_lock lock(loading_mutex());
  if (Prepared::Handle made_meanwhile = cache_.find(key)) return made_meanwhile;
  Prepared::Handle plan = make_plan(op, call, place, scope.context());
  cache_.add(key, plan->share());
  return plan;
}

Platform& OpenBundle::platform(Api api) {
  Backend& backend = backends_.at(static_cast<std::size_t>(api));
  if (Platform* ready = backend.ready.load(std::memory_order_acquire)) return *ready;
  const std::scoped_lock lock(loading_mutex());
  try {
    if (!backend.platform) backend.platform = open_platform(api);
  } catch (const InputError& error) {
    throw DeviceError(error.what());
  }
  backend.ready.store(backend.platform.get(), std::memory_order_release);
  return *backend.platform;
}

Prepared::Handle OpenBundle::make_plan(const Operator& op, const PrepareCall& call, Place place,
                                       std::uint64_t context) {
  const DLDevice on = call.tensors.front()->device;
  ProblemRequest request = call.request(*op.signature);
  Problem problem = bind_call(*op.signature, request);

  Backend& backend = backends_.at(static_cast<std::size_t>(place.api));
  if (!backend.devices.contains(place.ordinal)) {
    backend.devices.emplace(place.ordinal, backend.platform->info(place.ordinal));
  }
  if (!catalogues_.contains(op.position))
    catalogues_.emplace(op.position, reader_.catalogue(op.position));
  Catalogue& catalogue = catalogues_.at(op.position);
  const DeviceInfo& device = backend.devices.at(place.ordinal);

  const auto lack = match_types(reader_, catalogue, *op.signature, problem, device, request);
  if (!request.dtypes.empty()) problem = bind_call(*op.signature, request);
  if (has_nothing_to_write(problem))
    return Prepared::Handle(new Prepared(op.signature, problem, on));
  if (lack) throw NoResult(*lack);

  Prepared::Handle plan;
  const auto take = [&](const Choice& choice) -> std::optional<std::string> {
    try {
      plan.reset(new Prepared(op.signature, choice, on, load(choice, place, context),
                              catalogue.index_uses));
      return std::nullopt;
    } catch (const UnfitError& error) {
      // A kernel for another device may need more resources than this one has, so the next is
      // tried. Any other failure may be transient, so it propagates, and no slower kernel is
      // cached.
      return error.what();
    }
  };
  choose(reader_, catalogue, *op.signature, request, problem, device, take);
  return plan;
}

std::shared_ptr<LoadedCode> OpenBundle::load(const Choice& choice, Place place,
                                             std::uint64_t context) {
  const auto key = [&](const StoredBinary& binary) {
    return std::tuple(place.api, context, binary.checksum);
  };
  for (const StoredBinary& binary : choice.kernel.binaries) {
    if (const auto known = loaded_.find(key(binary)); known != loaded_.end()) return known->second;
  }
  std::string refusal = "it has no binary for this architecture";
  for (const StoredBinary& binary : choice.kernel.binaries) {
    if (!can_load(binary.format, choice.compatibility)) continue;
    try {
      auto code =
          std::make_shared<LoadedCode>(backends_.at(static_cast<std::size_t>(place.api)).platform,
                                       place.ordinal, context, reader_.binary(binary));
      // Force a driver that loads lazily to load each kernel now, while another binary can still be
      // tried.
      for (const Launch& launch : choice.plan.launches) code->code->resources(launch.kernel);
      return loaded_[key(binary)] = std::move(code);
    } catch (const UnfitError& error) {  // An old driver refuses a new cubin, but may take its PTX.
      refusal = error.what();
    }
  }
  throw UnfitError(refusal);
}

}  // namespace warpfold
