// The subcommands that put tuned schedules to use: lookup, export and run.

#include <fmt/format.h>

#include "cli/flags.hpp"
#include "cli/json.hpp"
#include "cli/progress.hpp"
#include "cli/signals.hpp"
#include "cli/text.hpp"

namespace warpfold::cli {
namespace {

// A flag given twice says the same as one with a comma.
std::vector<std::string> list_items(const std::vector<std::string>& values, std::string_view flag) {
  std::vector<std::string> items;
  for (const std::string& value : values) {
    require_value(value, flag);
    for (const std::string& item : command::parse_list(value)) items.push_back(item);
  }
  return items;
}

int lookup_command(const Options& options) {
  const tuning::Found found = tuning::lookup(
      problem_of(options), {.exact = options.exact, .varying = !options.json}, options.setup);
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
  Rows rows = {{"config", describe(found.varying)}, {"match", to_string(found.match)}};
  if (source) {
    rows.push_back({"tuned", fmt::format("{} on {}, {} cache", source->problem, source->device,
                                         source->cache == tuning::Cache::warm ? "warm" : "cold")});
  }
  if (found.time_us) rows.push_back({"time", micros(*found.time_us)});
  if (found.noisy) {
    rows.push_back({"noisy", "its timings were disturbed; tune again on a quiet machine"});
  }
  print_table(rows, "<w");
  return kDone;
}

void print_export_json(const Options& options, const tuning::Exported& exported) {
  OrderedJson json = {{"bundle", options.output_file},
                      {"bytes", std::filesystem::file_size(options.output_file)},
                      {"devices", OrderedJson::array()},
                      {"left_out", OrderedJson::array()}};
  for (const tuning::Exported::Device& device : exported.devices) {
    json["devices"].push_back({{"model", device.model},
                               {"target", device.target},
                               {"units", device.units},
                               {"operators", device.operators},
                               {"kernels", device.kernels},
                               {"tuned", device.tuned},
                               {"timed", device.timed},
                               {"fallbacks", device.fallbacks},
                               {"driver", text_or_null(device.driver)}});
  }
  for (const auto& [what, why] : exported.left_out) {
    json["left_out"].push_back({{"what", what}, {"why", why}});
  }
  print_json(json);
}

int export_command(const Options& options) {
  Progress progress("reading the log");
  tuning::ExportOptions asked{.output = options.output_file,
                              .ops = list_items(options.ops, "--op"),
                              .targets = list_items(options.targets, "--target"),
                              .devices = list_items(options.devices, "--device"),
                              .on_kernel = [&](std::size_t done, std::size_t total) {
                                progress.count(done, total, "compiled");
                              }};
  for (const std::string& type : list_items(options.dtypes, "--dtype")) {
    asked.dtypes.push_back(command::parse_dtype(type));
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
  print_table(rows, "w<>>>>>");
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

}  // namespace

void declare_deploy(const Subcommands& subcommands) {
  Options& options = subcommands.options;
  Flags lookup =
      subcommands.add("lookup", lookup_command, "Give the best known schedule for a problem");
  lookup.problem();
  lookup.db();
  lookup.flag("--exact", options.exact, "Exit 1 unless this very problem was tuned");
  lookup.example({"warpfold tune softmax --shape 64x1000 --trials 5",
                  "warpfold lookup softmax --shape 128x1000"});

  Flags bundle =
      subcommands.add("export", export_command, "Write a bundle of kernels for the runtime");
  bundle.db();
  bundle.text("-o,--output", "BUNDLE", options.output_file, "The file to write")->required();
  bundle.each("--op", "OP", options.ops,
              "Operators, as names, files or all; by default those in the log");
  bundle.each("--dtype", "TYPE", options.dtypes,
              "Element types for fallback kernels, beside those in the log");
  bundle.each("--target", "T", options.targets,
              "Targets; by default those of the devices in the log");
  bundle.each("--device", "MODEL", options.devices,
              "Models of device; they need not be in this machine");
  bundle.cache("which result to use where a problem has both; by default cold");
  bundle.jobs();
  bundle.json();
  bundle.example(
      {"warpfold tune sum --shape 64x1000 --trials 5", "warpfold export -o kernels.bundle"});

  Flags run = subcommands.add("run", run_command, "Run an operator on .npy files");
  run.problem_without_shape();
  run.many("--out", "NAME=FILE", options.outputs, "An output: y=y.npy")->required();
  run.config()->excludes(run.db());
  run.emulate();
  run.example({R"sh(python3 -c "import numpy; numpy.save('x.npy', numpy.random.rand(8, 100))")sh",
               "warpfold run softmax --in x=x.npy --out y=y.npy"});
}

}  // namespace warpfold::cli
