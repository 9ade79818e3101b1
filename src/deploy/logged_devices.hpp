#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "log/log.hpp"
#include "target/machine.hpp"

// The devices of a log, which need not be in this machine. Throughout, `target` and `model` are as
// --target and --device take them, and either may be empty.
namespace warpfold {

// Whether the task ran on such a device, or on a slice of one.
bool ran_on(const Task& task, std::string_view target, std::string_view model);

// Whether the keys' devices are one, perhaps under the names that two drivers give it.
bool may_be_same_device(const TaskKey& a, const TaskKey& b);

// A task of the one device that is meant, or null. A slice counts only if it is named. `usual` is
// the model to prefer where none is.
const TaskSummary* choose_device(const std::vector<TaskSummary>& tasks, std::string_view target,
                                 std::string_view model, std::string_view usual = {});

// From its recipe. Throws InputError if that is missing or damaged.
Target logged_target(const Log& log, const TaskSummary& summary);

// Absent where find_machine would throw, as only the log may know the name.
std::optional<Machine> try_find_machine(std::string_view target, std::string_view model);

}  // namespace warpfold
