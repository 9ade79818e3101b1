#pragma once

#include <string_view>

#include "log/database.hpp"
#include "log/log.hpp"

// Converts between a Task and its row in the table `tasks`.
namespace warpfold {

inline constexpr std::string_view kTaskKeyColumns =
    "meaning, problem, cache, backend, device, arch, units, generator";
inline constexpr std::string_view kTaskDetailColumns =
    "op, label, sizes, bytes, plain_problem, dtype, batch_invariant, densest_index, "
    "varying_indices, contiguous_indices, patterns";
// For a join with `tasks`, which shares the name of a column with `recipes`.
inline constexpr std::string_view kSpaceOutlines =
    "(SELECT task_id, configs, constants FROM recipes)";

std::string json_array(const std::vector<std::int64_t>& numbers);
void read_json_array(std::string_view text, std::vector<std::int64_t>& numbers);

TaskId insert_task(const Database& database, const Task& task);

// Reads the key's columns and then the details', from the column `first` on.
void read_task(const Query& row, int first, Task& task);

}  // namespace warpfold
