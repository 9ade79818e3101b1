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

// "NVIDIA H100" gives WARPFOLD_DEVICE_NVIDIA_H100.
std::string device_macro(std::string_view device) {
  std::string name = "WARPFOLD_DEVICE_";
  for (const unsigned char c : device)
    name += std::isalnum(c) != 0 ? static_cast<char>(std::toupper(c)) : '_';
  return name;
}

// With several devices, a header has a branch for each, and flags have a line for each.
int print_macros(const Options& options) {
  if (options.json) throw_error("--json excludes --format {}", options.format);
  const std::vector<tuning::Found> all =
      tuning::lookup_each_device(problem_of(options), {.exact = options.exact}, options.setup);
  const bool several = all.size() > 1;
  std::string text;
  for (const tuning::Found& found : all) {
    if (found.macros.empty())
      throw_error("--format {} is for the knobs of your own kernel, and {} has none",
                  options.format, options.op);
    if (found.match != tuning::Match::exact)
      note(fmt::format("this problem is not tuned, so the config is the {} one, and unchecked here",
                       to_string(found.match)));
    if (several && !found.source) continue;
    std::vector<std::string> parts;
    if (options.format == "flags") {
      for (const auto& [name, value] : found.macros)
        parts.push_back(fmt::format("-D{}={}", name, value));
      text +=
          fmt::format("{}{}\n", several ? found.source->device + "\t" : "", fmt::join(parts, " "));
      continue;
    }
    if (several)
      text += fmt::format("#{} defined({})\n", text.empty() ? "if" : "elif",
                          device_macro(found.source->device));
    for (const auto& [name, value] : found.macros)
      text += fmt::format("#define {} {}\n", name, value);
  }
  if (text.empty())
    throw tuning::NoResult(
        "no device of the log has a config for this problem; tune it, or pass --device");
  if (several && options.format == "defines")
    text += "#else\n#error Define the WARPFOLD_DEVICE_ macro of your device.\n#endif\n";
  fmt::print("{}", text);
  return kDone;
}

int lookup_command(const Options& options) {
  if (options.format != "text") return print_macros(options);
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
  lookup.choice("--format", "FORMAT", options.format, {"text", "defines", "flags"},
                "the last two give your own kernel's macros, for each device in the log");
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
