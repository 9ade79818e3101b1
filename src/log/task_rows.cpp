#include "log/task_rows.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>

namespace warpfold {

std::string json_array(const std::vector<std::int64_t>& numbers) {
  return fmt::format("[{}]", fmt::join(numbers, ","));
}

// A JSON library would take most of the time of a lookup in a large log.
void read_json_array(std::string_view text, std::vector<std::int64_t>& numbers) {
  numbers.clear();
  for (const char* next = text.begin(); next != text.end();) {
    std::int64_t number = 0;
    const auto [stop, error] = std::from_chars(next, text.end(), number);
    if (error == std::errc()) numbers.push_back(number);
    next = std::max(stop, next + 1);
  }
}

TaskId insert_task(const Database& database, const Task& task) {
  const auto& [key, op, label, sizes, bytes, traits] = task;
  return *database.run(
      fmt::format("INSERT INTO tasks ({}, {}) "
                  "VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) RETURNING id",
                  kTaskKeyColumns, kTaskDetailColumns),
      key.meaning, key.problem, key.cache, key.backend, key.device, key.arch, key.units,
      key.generator, op, label, json_array(sizes), bytes, traits.plain_problem, traits.dtype,
      traits.batch_invariant, traits.densest_index, json_array(traits.varying_indices),
      json_array(traits.contiguous_indices), json_array(traits.patterns));
}

void read_task(const Query& row, int first, Task& task) {
  TaskKey& key = task.key;
  ProblemTraits& traits = task.traits;
  std::string sizes, varying, contiguous, patterns;
  row.read_from(first, key.meaning, key.problem, key.cache, key.backend, key.device, key.arch,
                key.units, key.generator, task.op, task.label, sizes, task.bytes,
                traits.plain_problem, traits.dtype, traits.batch_invariant, traits.densest_index,
                varying, contiguous, patterns);
  read_json_array(sizes, task.sizes);
  read_json_array(varying, traits.varying_indices);
  read_json_array(contiguous, traits.contiguous_indices);
  read_json_array(patterns, traits.patterns);
}

}  // namespace warpfold
