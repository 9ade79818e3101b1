#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "devices/device.hpp"
#include "target/target.hpp"

// Resolves --target, --device and --gpus to the devices that this host really has.
namespace warpfold {

// A target, with the local device that matches it if there is one.
struct Machine {
  Target target;  // With a device, its reported figures override the target file's.
  std::optional<DeviceInfo> device;  // Absent if no local device matches.
  std::string name;  // The device's name in the log; with no device, --device as given.
  // Set by require_cards: the GPUs to use, all of one model. The first is `device`.
  std::vector<DeviceInfo> cards;
};

// Either argument may be empty. With neither, these pick the best GPU present, else the CPU. If no
// device matches, find_machine returns the target alone, and require_machine throws an InputError
// that says what to do.
Machine find_machine(std::string_view target, std::string_view model);
Machine require_machine(std::string_view target, std::string_view model);

// As require_machine, and fills in `cards` with the GPUs that `ordinals` lists or, if it is empty,
// with all of that model.
Machine require_cards(std::string_view target, std::string_view model,
                      const std::vector<int>& ordinals);

// Every device of every API that has a driver, with the default first.
std::vector<Machine> list_machines();

// The description, with its figures replaced by those that the device reports.
Target live_target(Target description, const DeviceInfo& device);

// Whether two names mean the same model, as "NVIDIA H100 80GB HBM3" and "h100" do.
bool same_model(std::string_view a, std::string_view b);

Api api_of(Backend backend);
std::string_view name(Api api);

}  // namespace warpfold
