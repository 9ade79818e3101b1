#include "formats/json_results.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <map>
#include <nlohmann/json.hpp>

#include "base/error.hpp"

namespace warpfold {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kMostDepth = 64;
constexpr int kEntryDepth = 2;  // A config is nested in the file's object and in its list.

// Older Kernel Tuners give a failed config this time.
constexpr double kFailedTime = 1e20;

struct Mended {
  std::string text;
  bool was_open = false;
};

// Kernel Tuner writes two things that are not JSON: Python's NaN and Infinity, which become null
// here, and a cache whose braces it closes only when it finishes, which is closed here after its
// last complete config.
Mended mend(std::string_view text, const std::string& name) {
  std::string json;
  std::size_t whole = 0;
  int depth = 0;
  bool quoted = false;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (quoted) {
      if (c == '\\' && i + 1 < text.size()) json += text[i++];
      quoted = c != '"';
    } else if (c == '"') {
      quoted = true;
    } else if (c == '{' || c == '[') {
      if (++depth > kMostDepth) fail("{} is nested more than {} deep", name, kMostDepth);
    } else if (c == '}' || c == ']') {
      if (--depth == kEntryDepth && c == '}') whole = json.size() + 1;
    } else if (const std::string_view word = c == 'N' ? "NaN" : "Infinity";
               c == word.front() && text.substr(i).starts_with(word)) {
      if (json.ends_with('-')) json.pop_back();
      json += "null";
      i += word.size() - 1;
      continue;
    }
    json += text[i];
  }
  if (depth <= 0) return {std::move(json)};
  if (whole == 0) fail("{} ends before its first config does", name);
  json.resize(whole);
  return {std::move(json) + "}}", true};
}

struct Document {
  Json header;
  std::vector<Json> entries;
};

// Entries are moved out as they are parsed, since an ordered object looks keys up linearly, which
// would take quadratic time.
Document parse_document(std::string_view text, const std::string& name) {
  const Mended mended = mend(text, name);
  Document document;
  bool listing = false;
  const auto take = [&](int depth, Json::parse_event_t event, Json& value) {
    if (depth == 1 && event == Json::parse_event_t::key) {
      listing = value == "results" || value == "cache";
    }
    if (!listing || depth != kEntryDepth || event != Json::parse_event_t::object_end) return true;
    document.entries.push_back(std::move(value));
    return false;
  };
  try {
    document.header = Json::parse(mended.text, take);
  } catch (const Json::exception& error) {
    if (mended.was_open)
      fail("{} is cut short, or has a bracket or quote that is not closed", name);
    const std::string_view what = error.what();
    fail("{} is not JSON: {}", name, what.substr(what.find("] ") + 2));
  }
  return document;
}

// Null if the key is missing, or `object` is not an object.
const Json& member(const Json& object, const std::string& key) {
  static const Json kNull;
  const auto found = object.find(key);
  return found != object.end() ? *found : kNull;
}

std::string text_of(const Json& value) {
  return value.is_string() ? value.get<std::string>() : value.dump();
}

std::string lowered(const Json& value) {
  std::string text = text_of(value);
  for (char& c : text) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return text;
}

std::optional<double> as_time_unit(const Json& unit) {
  // Many published files have the spelling with one l. The two µ are different letters.
  static const std::map<std::string, double> kUnits = {
      {"ns", 1e-3},        {"nanosecond", 1e-3}, {"us", 1},      {"µs", 1},
      {"μs", 1},           {"microsecond", 1},   {"ms", 1e3},    {"millisecond", 1e3},
      {"milisecond", 1e3}, {"s", 1e6},           {"second", 1e6}};
  std::string word = lowered(unit);
  if (word.ends_with("seconds")) word.pop_back();
  const auto found = kUnits.find(word);
  return found != kUnits.end() ? std::optional(found->second) : std::nullopt;
}

double microseconds_in(const Json& unit) {
  if (const std::optional<double> microseconds = as_time_unit(unit)) return *microseconds;
  fail("unknown unit of time {}; use s, ms, us or ns", unit.dump());
}

// Kernel Tuner puts one of these in place of the objective, or under "__error__".
std::optional<Status> failure_in(const Json& value) {
  if (!value.is_string()) return std::nullopt;
  const auto& word = value.get_ref<const std::string&>();
  if (word == "InvalidConfig") return Status::constraints;
  if (word == "CompilationFailedConfig") return Status::compile;
  if (word == "RuntimeFailedConfig" || word == "ErrorConfig") return Status::runtime;
  return std::nullopt;
}

// A list of times gives their mean.
Outcome timed(const Json& time, double microseconds) {
  double mean = 0;
  for (const Json& each : time) {
    mean += each.is_number() ? each.get<double>() / static_cast<double>(time.size()) : NAN;
  }
  if (!(mean > 0)) fail("a correct config needs a time above 0, not {:.40}", time.dump());
  if (mean >= kFailedTime) return {Status::runtime};
  return {.time_us = mean * microseconds};
}

Outcome cache_outcome(const Json& entry) {
  for (const Json& value : entry) {
    if (const auto failure = failure_in(value)) return {*failure};
  }
  return timed(member(entry, "time"), microseconds_in("ms"));
}

// Kernel Tuner calls it "time" and KTT "TotalDuration"; others name it as their objective.
const Json* find_time(const Json& entry) {
  const auto named = [&](const std::string& name) -> const Json* {
    for (const Json& measurement : member(entry, "measurements")) {
      if (lowered(member(measurement, "name")) == name) return &measurement;
    }
    return nullptr;
  };
  if (const Json* time = named("time")) return time;
  for (const Json& objective : member(entry, "objectives")) {
    const std::string name = lowered(objective);
    const Json* measurement = named(name);
    if (measurement != nullptr && (as_time_unit(member(*measurement, "unit")) ||
                                   name.ends_with("time") || name.ends_with("duration"))) {
      return measurement;
    }
  }
  return named("totalduration");
}

// The unit, in microseconds, of a time that states none: the file's, or else ms. It fails rather
// than assume ms if another of the config's times has a different unit.
double assumed_unit(const Json& entry, const Json& usual_unit) {
  if (!usual_unit.is_null()) return microseconds_in(usual_unit);
  const double usual = microseconds_in("ms");
  for (const Json& measurement : member(entry, "measurements")) {
    const Json& unit = member(measurement, "unit");
    if (as_time_unit(unit).value_or(usual) == usual) continue;
    fail("its time has no unit, and {} is in {}; give the file a metadata.timeunit",
         member(measurement, "name").dump(), text_of(unit));
  }
  return usual;
}

Outcome t4_outcome(const Json& entry, const Json& usual_unit) {
  const Json& invalidity = member(entry, "invalidity");
  const auto* known = std::ranges::find(kStatusNames, text_of(invalidity));
  if (known == kStatusNames.end()) {
    fail("unknown invalidity {:.40}; choose from {}", invalidity.dump(),
         fmt::join(kStatusNames, ", "));
  }
  const auto status = static_cast<Status>(known - kStatusNames.begin());
  if (status != Status::correct) return {status};

  for (const Json& measurement : member(entry, "measurements")) {
    if (const auto failure = failure_in(member(measurement, "value"))) return {*failure};
  }
  if (const Json& right = member(entry, "correctness"); right == 0 || right == false)
    return {Status::correctness};
  const Json* time = find_time(entry);
  if (time == nullptr) {
    return timed(member(member(entry, "times"), "runtimes"), assumed_unit(entry, usual_unit));
  }
  const Json& unit = member(*time, "unit");
  const bool has_unit = unit.is_string() && !text_of(unit).empty();
  return timed(member(*time, "value"),
               has_unit ? microseconds_in(unit) : assumed_unit(entry, usual_unit));
}

}  // namespace

JsonResults parse_json_results(std::string_view text, const std::string& name) {
  const auto [header, entries] = parse_document(text, name);
  const bool is_cache = header.contains("cache");
  if (!is_cache && !header.contains("results")) {
    fail("{} has neither the 'results' of T4 nor the 'cache' of Kernel Tuner", name);
  }
  if (entries.empty()) fail("{} has no configs", name);

  JsonResults results;
  if (is_cache) {
    for (const Json& knob : member(header, "tune_params_keys"))
      results.knobs.push_back(text_of(knob));
  } else if (const Json& first = member(entries.front(), "configuration"); first.is_object()) {
    for (const auto& setting : first.items()) results.knobs.push_back(setting.key());
  }
  if (results.knobs.empty()) {
    fail("{} names no knobs in '{}'", name, is_cache ? "tune_params_keys" : "configuration");
  }

  const Json& unit = member(member(header, "metadata"), "timeunit");
  for (const Json& entry : entries) {
    try {
      const Json& config = is_cache ? entry : member(entry, "configuration");
      std::vector<std::string>& values = results.values.emplace_back();
      for (const std::string& knob : results.knobs) {
        if (!config.contains(knob)) fail("the knob '{}' has no value", knob);
        values.push_back(text_of(config[knob]));
      }
      if (!is_cache && config.size() != values.size()) fail("it has more knobs than the first");
      results.outcomes.push_back(is_cache ? cache_outcome(entry) : t4_outcome(entry, unit));
    } catch (const InputError& error) {
      fail("{}, config {}: {}", name, results.values.size(), error.what());
    }
  }
  return results;
}

}  // namespace warpfold
