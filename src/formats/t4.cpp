#include "formats/t4.hpp"

#include <fmt/format.h>

#include <cctype>
#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "base/numbers.hpp"
#include "formats/recording.hpp"
#include "problem/text.hpp"

namespace warpfold {
namespace {

using Json = nlohmann::ordered_json;

std::string dump(const Json& json) {
  // Drivers' messages need not be UTF-8.
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

// Knobs are matched by position: the runs of one task have the same knobs, but may name its stages
// differently.
Json configuration(const std::string& config, std::vector<std::string>& knobs) {
  const auto settings = parse_assignments(config, "the log");
  if (knobs.empty()) {
    for (const auto& [knob, value] : settings) knobs.push_back(knob);
  }
  if (settings.size() != knobs.size()) fail("the log's config {} has other knobs", config);
  Json json = Json::object();
  for (std::size_t k = 0; k < knobs.size(); ++k) {
    const std::string& value = settings[k].second;
    const Json number = Json::parse(value, nullptr, false);
    json[knobs[k]] = number.is_number() ? number : Json(value);
  }
  return json;
}

Json result(const Query& row, std::vector<std::string>& knobs) {
  std::string ended, config, status, message;
  std::optional<double> time_us;
  double spread_us = 0, compile_ms = 0;
  int samples = 0;
  Resources resources;
  row.read(ended, config, status, message, time_us, spread_us, samples, compile_ms,
           resources.registers, resources.shared_bytes, resources.spill_bytes);

  Json runtimes = Json::array();
  Json measurements = Json::array();
  const auto measure = [&](const char* name, const Json& value, const char* unit) {
    measurements.push_back({{"name", name}, {"value", value}, {"unit", unit}});
  };
  if (time_us) {
    runtimes.push_back(*time_us / kUsPerMs);
    measure("time", *time_us / kUsPerMs, "ms");
    measure("spread", spread_us / kUsPerMs, "ms");
    measure("samples", samples, "");
  }
  if (resources.registers) measure("registers", *resources.registers, "");
  if (resources.shared_bytes) measure("shared_memory", *resources.shared_bytes, "B");
  if (resources.spill_bytes) measure("spills", *resources.spill_bytes, "B");
  if (!message.empty()) measure("message", message, "");
  return {{"timestamp", ended + "+00:00"},
          {"configuration", configuration(config, knobs)},
          {"times", {{"compilation_time", compile_ms}, {"runtimes", runtimes}}},
          {"invalidity", status},
          {"correctness", status == name(Status::correct) ? 1 : 0},
          {"measurements", measurements},
          {"objectives", Json::array({"time"})}};
}

std::string slug(std::string_view text) {
  constexpr std::size_t kMostLength = 48;
  std::string kept;
  for (const char c : text.substr(0, kMostLength)) {
    if (std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_') {
      kept += c;
    } else if (!kept.empty() && kept.back() != '-') {
      kept += '-';
    }
  }
  return kept.empty() ? "_" : kept.substr(0, kept.find_last_not_of('-') + 1);
}

}  // namespace

std::string format_t4(const Database& log, const TaskSummary& summary) {
  const Task& task = summary.task;
  const TaskKey& key = task.key;
  std::string text = fmt::format("{{\"schema_version\":\"1.0.0\",\n\"metadata\":{},\n\"results\":[",
                                 dump({{"timeunit", "milliseconds"},
                                       {"autotuner", "warpfold"},
                                       {"op", task.op},
                                       {"problem", task.label},
                                       {"device", key.device},
                                       {"units", key.units},
                                       {"backend", key.backend},
                                       {"arch", key.arch},
                                       {"cache", key.cache},
                                       {"meaning", key.meaning},
                                       {"generator", key.generator}}));
  Query rows = log.query(
      "SELECT ended, config, status, message, time_us, spread_us, samples, compile_ms, registers, "
      "shared_bytes, spill_bytes FROM trials WHERE task_id = ? ORDER BY ended, config",
      summary.id);
  std::vector<std::string> knobs;
  for (const char* separator = "\n"; rows.next(); separator = ",\n") {
    text += separator + dump(result(rows, knobs));
  }
  return text + "\n]}\n";
}

std::string t4_file_name(const Task& task) {
  const auto& [meaning, problem, cache, backend, device, arch, units, generator] = task.key;
  const std::string key = dump({meaning, problem, cache, backend, device, arch, units, generator});
  return fmt::format("{}.{}.{}.{}.{:.8}.json", slug(task.op), slug(task.label), slug(device),
                     slug(backend), fingerprint(key));
}

}  // namespace warpfold
