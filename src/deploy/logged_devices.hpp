#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "log/log.hpp"
#include "target/machine.hpp"

// Matches the device that a user names to the devices in a log, which need not be in this machine.
// `target` and `model` are as --target and --device take them, and either may be empty. A "slice"
// is a part of a GPU: an NVIDIA MIG instance or an AMD partition.
namespace warpfold {

// Whether the task ran on such a device, or on a slice of one.
bool ran_on(const Task& task, std::string_view target, std::string_view model);

// Whether both keys may name the same device, allowing for drivers that spell its name differently.
bool may_be_same_device(const TaskKey& a, const TaskKey& b);

// Picks the logged device that best fits `target` and `model`, and returns one of its tasks, or
// null. A slice is picked only if `model` names it. `usual` is the model to prefer if `model` does
// not decide.
const TaskSummary* choose_device(const std::vector<TaskSummary>& tasks, std::string_view target,
                                 std::string_view model, std::string_view usual = {});

// The target in the task's recipe. Throws InputError if the recipe is missing or damaged.
Target logged_target(const Log& log, const TaskSummary& summary);

// Like find_machine, but returns nothing instead of throwing, since the log may still know the
// name.
std::optional<Machine> try_find_machine(std::string_view target, std::string_view model);

}  // namespace warpfold
