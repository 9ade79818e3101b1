#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "devices/device.hpp"
#include "target/target.hpp"

namespace warpfold {

// What --target and --device come to on this host.
struct Machine {
  Target target;                     // With a device: its description, overridden by its figures.
  std::optional<DeviceInfo> device;  // Absent if no device here is the one asked for.
  std::string name;                  // The log's name for the device, or else --device as given.
  // From require_cards: all that it may use, which are of one model. The first is `device`.
  std::vector<DeviceInfo> cards;
};

// Either argument may be empty. With neither, it is the best GPU present, else the CPU.
// require_machine throws an InputError that says what to do if there is no such device.
Machine find_machine(std::string_view target, std::string_view model);
Machine require_machine(std::string_view target, std::string_view model);

// As require_machine, with the cards that `ordinals` lists, or else all of its model.
Machine require_cards(std::string_view target, std::string_view model,
                      const std::vector<int>& ordinals);

// Every device of every API that has a driver, with the default first.
std::vector<Machine> list_machines();

Target live_target(Target description, const DeviceInfo& device);

// Whether two names are of one model: "NVIDIA H100 80GB HBM3" and "h100" are.
bool same_model(std::string_view a, std::string_view b);

Api api_of(Backend backend);
std::string_view name(Api api);

}  // namespace warpfold
