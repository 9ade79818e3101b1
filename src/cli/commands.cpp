// The short subcommands: one call of the API, and its result as text or JSON.

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "base/counted.hpp"
#include "base/error.hpp"
#include "cli/output.hpp"
#include "problem/text.hpp"

namespace warpfold::cli {
namespace {

using tuning::to_string;
using Rows = std::vector<std::vector<std::string>>;

// In the order of Form.
constexpr std::array<std::string_view, 5> kFormNames = {"ir", "llvm", "source", "asm", "binary"};

std::optional<tuning::Form> form_of(const Options& options) {
  if (!options.form) return std::nullopt;
  const auto found = std::ranges::find(kFormNames, *options.form);
  if (found == kFormNames.end()) {
    fail("unknown form '{}'; --form takes {}", *options.form, fmt::join(kFormNames, ", "));
  }
  return static_cast<tuning::Form>(found - kFormNames.begin());
}

// A flag given twice says the same as one with a comma.
std::vector<std::string> split_all(const std::vector<std::string>& values, std::string_view flag) {
  std::vector<std::string> parts;
  for (const std::string& value : values) {
    if (trim(value).empty()) fail("{} is empty", flag);
    for (const std::string_view part : split(value)) parts.emplace_back(part);
  }
  return parts;
}

void print_space_json(const tuning::Schedules& space) {
  OrderedJson domains = OrderedJson::object();
  for (const auto& [knob, values] : space.domains) {
    for (const auto& value : values) domains[knob].push_back(value_json(value));
  }
  OrderedJson json = {{"size", space.size},
                      {"estimated", space.estimated},
                      {"target", space.subject.target},
                      {"domains", domains},
                      {"default", config_json(space.default_config)},
                      {"rejections", space.rejections}};
  for (const auto& [config, rank, features] : space.configs) {
    json["configs"].push_back(config_json(config));
    OrderedJson& prior = json["priors"].emplace_back(OrderedJson{{"rank", rank}});
    for (const auto& [name, value] : features) prior[name] = value;
  }
  print_json(json);
}

void print_list(const tuning::Schedules& space) {
  for (const auto& [config, rank, features] : space.configs) {
    std::string line = fmt::format("{}  rank {}", to_string(config), rank);
    for (const auto& [name, value] : features) {
      line += fmt::format(" {} {:g}", name, std::round(value * 1e3) / 1e3);
    }
    fmt::print("{}\n", line);
  }
}

void print_space(const tuning::Schedules& space) {
  fmt::print("{}: {}{}\n\n", describe(space.subject), space.estimated ? "about " : "",
             counted(space.size, "config"));
  Rows rows;
  for (const auto& [knob, values] : space.domains) {
    std::vector<std::string> words;
    for (const auto& value : values) words.push_back(to_string(value));
    rows.push_back({knob, fmt::to_string(fmt::join(words, " "))});
  }
  print_table(rows, "<<");
  fmt::print("\ndefault  {}\n", to_string(space.default_config));

  std::vector<std::pair<std::int64_t, std::string>> rejections;
  for (const auto& [reason, count] : space.rejections) rejections.emplace_back(count, reason);
  std::ranges::sort(rejections, std::greater{});
  if (!rejections.empty()) fmt::print("\n{:>12}  reason\n", "rejected");
  for (const auto& [count, reason] : rejections) fmt::print("{:>12}  {}\n", count, reason);
}

void print_export_json(const Options& options, const tuning::Exported& exported) {
  OrderedJson json = {{"bundle", options.output_file},
                      {"bytes", std::filesystem::file_size(options.output_file)},
                      {"devices", OrderedJson::array()},
                      {"left_out", OrderedJson::array()}};
  for (const tuning::Exported::Device& device : exported.devices) {
    json["devices"].push_back(
        {{"model", device.model},
         {"target", device.target},
         {"units", device.units},
         {"operators", device.operators},
         {"kernels", device.kernels},
         {"tuned", device.tuned},
         {"timed", device.timed},
         {"fallbacks", device.fallbacks},
         {"driver", device.driver.empty() ? OrderedJson() : OrderedJson(device.driver)}});
  }
  for (const auto& [what, why] : exported.left_out) {
    json["left_out"].push_back({{"what", what}, {"why", why}});
  }
  print_json(json);
}

}  // namespace

int lookup_command(const Options& options) {
  const tuning::Found found = tuning::lookup(problem_of(options), {options.exact}, options.setup);
  const auto& source = found.source;
  if (options.json) {
    print_json({{"config", config_json(found.config)},
                {"time_us", or_null(found.time_us)},
                {"match", to_string(found.match)},
                {"tuned_problem", source ? OrderedJson(source->problem) : OrderedJson()},
                {"device", source ? OrderedJson(source->device) : OrderedJson()},
                {"noisy", found.noisy}});
    return kDone;
  }
  fmt::print("config  {}\nmatch   {}\n", to_string(found.config), to_string(found.match));
  if (source) {
    fmt::print("tuned   {} on {}, {} cache\n", source->problem, source->device,
               source->cache == tuning::Cache::warm ? "warm" : "cold");
  }
  if (found.time_us) fmt::print("time    {:.2f} us\n", *found.time_us);
  if (found.noisy)
    fmt::print("noisy   its timings were disturbed; tune again on a quiet machine\n");
  return kDone;
}

int export_command(const Options& options) {
  Progress progress;
  tuning::ExportOptions asked{.output = options.output_file,
                              .ops = split_all(options.ops, "--op"),
                              .targets = split_all(options.targets, "--target"),
                              .devices = split_all(options.devices, "--device"),
                              .on_kernel = [&](std::size_t done, std::size_t total) {
                                progress.status(fmt::format("[{}/{}] compiled", done, total));
                              }};
  for (const std::string& type : split_all(options.dtypes, "--dtype")) {
    asked.dtypes.push_back(static_cast<tuning::DType>(parse_dtype(type)));
  }
  stop_on_signals();
  const tuning::Exported exported = tuning::export_bundle(asked, options.setup);
  progress.clear();
  for (const auto& [what, why] : exported.left_out) {
    note(fmt::format("{} is left out: {}", what, why));
  }
  if (options.json) {
    print_export_json(options, exported);
    return kDone;
  }
  Rows rows = {{"device", "target", "operators", "kernels", "tuned", "timed", "fallbacks"}};
  for (const tuning::Exported::Device& device : exported.devices) {
    rows.push_back({device.model, device.target});
    for (const int count :
         {device.operators, device.kernels, device.tuned, device.timed, device.fallbacks}) {
      rows.back().push_back(std::to_string(count));
    }
  }
  print_table(rows, "<<>>>>>");
  for (const tuning::Exported::Device& device : exported.devices) {
    if (device.driver.empty()) continue;
    fmt::print("{} needs a driver for {} or later\n", device.model, device.driver);
  }
  return kDone;
}

int run_command(const Options& options) {
  const tuning::Ran ran = tuning::run(
      problem_of(options), {parse_files(options.outputs, "--out"), options.config, options.emulate},
      options.setup);
  if (options.json) {
    print_json({{"config", config_json(ran.config)},
                {"match", ran.match ? OrderedJson(to_string(*ran.match)) : OrderedJson()}});
  }
  return kDone;
}

int space_command(const Options& options) {
  const tuning::Schedules space = tuning::space(problem_of(options), {options.list}, options.setup);
  (options.json ? print_space_json : options.list ? print_list : print_space)(space);
  return kDone;
}

int emit_command(const Options& options) {
  const bool to_file = !options.output_file.empty();
  const std::optional<tuning::Form> form = form_of(options);
  if (form == tuning::Form::binary && options.json && !to_file) {
    fail("JSON cannot hold a binary; pass -o FILE, or drop --json");
  }
  const auto [config, code] = tuning::emit(
      problem_of(options), {options.config.value_or(""), form, options.output_file}, options.setup);
  if (options.json) {
    print_json(
        {{"config", config_json(config)}, {"code", to_file ? OrderedJson() : OrderedJson(code)}});
  } else if (!to_file) {
    fmt::print("{}", code);
  }
  return kDone;
}

int check_command(const Options& options) {
  Progress progress;
  const auto on_trial = [&](const tuning::Trial& trial, std::size_t done, std::size_t total) {
    if (trial.status != tuning::Status::correct) {
      progress.line(fmt::format("failed ({}): {}\n  {}", to_string(trial.status),
                                to_string(trial.config), trial.message));
    }
    progress.status(fmt::format("[{}/{}] checked", done, total));
  };
  progress.status("making the inputs and their reference results");
  const auto [subject, checked, failures, unproved] = tuning::check(
      problem_of(options),
      {options.config, options.sample, options.seed, options.emulate, on_trial}, options.setup);
  progress.clear();
  const std::string caveat =
      unproved.empty() ? ""
                       : fmt::format("; this proved nothing about {}", fmt::join(unproved, ", "));
  if (!unproved.empty()) {
    note(fmt::format(
        "on this data, rounding can move most of {} by more than its size, so a wrong kernel would "
        "pass too; check on other data, or in a wider type",
        fmt::join(unproved, ", ")));
  }

  if (options.json) {
    OrderedJson list = OrderedJson::array();
    for (const tuning::Trial& trial : failures) {
      list.push_back({{"config", config_json(trial.config)},
                      {"status", to_string(trial.status)},
                      {"message", trial.message}});
    }
    print_json({{"checked", checked},
                {"failed", failures.size()},
                {"failures", list},
                {"unproved", unproved}});
  } else {
    fmt::print("{}: {} checked, {} failed{}\n", describe(subject), checked, failures.size(),
               caveat);
  }
  return failures.empty() ? kDone : kNoResult;
}

int ops_command(const Options& options) {
  OrderedJson list = OrderedJson::array();
  Rows rows;
  for (const tuning::OperatorInfo& op : tuning::ops()) {
    list.push_back({{"name", op.name},
                    {"description", op.description},
                    {"inputs", op.inputs},
                    {"outputs", op.outputs},
                    {"example", op.example}});
    rows.push_back(
        {op.name, fmt::format("{} -> {}", fmt::join(op.inputs, ", "), fmt::join(op.outputs, ", ")),
         op.description});
  }
  options.json ? print_json(list) : print_table(rows, "<<<");
  return kDone;
}

int devices_command(const Options& options) {
  OrderedJson list = OrderedJson::array();
  for (const tuning::DeviceInfo& device : tuning::devices()) {
    list.push_back({{"api", device.api},
                    {"model", device.model},
                    {"arch", device.arch},
                    {"target", device.target},
                    {"units", device.units},
                    {"cache_bytes", device.cache_bytes},
                    {"memory_bytes", device.memory_bytes},
                    {"driver", device.driver},
                    {"index", device.index}});
    if (options.json) continue;
    const double cache = static_cast<double>(device.cache_bytes) / 0x1p20;
    fmt::print("{:<14} {}: {} units, {}{:.1f} GiB of memory; {}\n", device.target, device.model,
               device.units, cache > 0 ? fmt::format("{:.3g} MiB of cache, ", cache) : "",
               static_cast<double>(device.memory_bytes) / 0x1p30, device.driver);
  }
  if (options.json) print_json(list);
  return kDone;
}

}  // namespace warpfold::cli
