#include "api/varying_knobs.hpp"

#include "api/boundary.hpp"
#include "base/error.hpp"

namespace warpfold {

VaryingKnobs::VaryingKnobs(const KernelSpace& space) : space_(space) {
  for_each_domain(space, [&](std::string knob, const auto& values) {
    if (values.size() == 1) constants_.emplace(std::move(knob), values.front());
  });
}

tuning::Config VaryingKnobs::of(const tuning::Config& config) const try {
  // A config from outside the space, such as another problem's winner, may differ in a constant.
  tuning::Config varying = config;
  std::erase_if(varying, [&](const auto& knob) {
    const auto constant = constants_.find(knob.first);
    return constant != constants_.end() && constant->second == knob.second;
  });
  const bool is_same = public_config(space_, space_.complete(tuning::to_string(varying))) == config;
  return is_same ? varying : config;
} catch (const InputError&) {
  return config;  // A logged schedule that the operator's [space] no longer allows.
}

}  // namespace warpfold
