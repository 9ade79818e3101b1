#include <charconv>
#include <nlohmann/json.hpp>
#include <sstream>

#include "report/figures.hpp"
#include "report/formats.hpp"

namespace warpfold {
namespace {

using Json = nlohmann::ordered_json;

template <typename Value>
Json or_null(const std::optional<Value>& value) {
  return value ? Json(*value) : Json();
}

Json knob_value(const std::string& text) {
  std::int64_t number = 0;
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, number);
  return error == std::errc() && stop == end ? Json(number) : Json(text);
}

Json config_json(const std::string& config) {
  Json knobs = Json::object();
  std::istringstream text(config);
  for (std::string knob, value; std::getline(text, knob, '=') && std::getline(text, value, ',');) {
    knobs[knob] = knob_value(value);
  }
  return knobs;
}

Json trial_json(const TaskSummary& summary, const std::optional<Trial>& trial) {
  if (!trial) return nullptr;
  const Outcome& outcome = trial->outcome;
  return {{"config", config_json(trial->config)},
          {"status", name(outcome.status)},
          {"message", outcome.message},
          {"time_us", or_null(outcome.time_us)},
          {"spread_us", outcome.time_us ? Json(outcome.spread_us) : Json()},
          {"gbps", or_null(gbps(summary, *trial))},
          {"share_of_copy", or_null(share_of_copy(summary, *trial))},
          {"registers", or_null(trial->resources.registers)},
          {"shared_bytes", or_null(trial->resources.shared_bytes)},
          {"spill_bytes", or_null(trial->resources.spill_bytes)}};
}

Json task_json(const TaskSummary& summary) {
  const Task& task = summary.task;
  Json failures = Json::object();
  for_each_failure(summary, [&](std::string_view status, std::int64_t count) {
    failures[std::string(status)] = count;
  });
  return {{"op", task.op},
          {"label", task.label},
          {"backend", task.key.backend},
          {"device", task.key.device},
          {"arch", task.arch},
          {"units", task.key.units},
          {"cache", task.key.cache},
          {"meaning", task.key.meaning},
          {"problem", task.key.problem},
          {"generator", task.key.generator},
          {"sizes", task.sizes},
          {"bytes", task.bytes},
          {"copy_gbps", or_null(summary.copy_gbps)},
          {"best", trial_json(summary, summary.best)},
          {"default", trial_json(summary, summary.default_trial)},
          {"gain", or_null(gain(summary))},
          {"trials", trial_count(summary)},
          {"failures", failures}};
}

}  // namespace

std::string render_json(const std::vector<TaskSummary>& tasks) {
  Json list = Json::array();
  for (const TaskSummary& task : tasks) list.push_back(task_json(task));
  // Drivers' and compilers' messages need not be UTF-8.
  return Json{{"tasks", std::move(list)}}.dump(2, ' ', false, Json::error_handler_t::replace) +
         '\n';
}

}  // namespace warpfold
