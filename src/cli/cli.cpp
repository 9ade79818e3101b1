#include "cli/cli.hpp"

#include <fmt/format.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <limits>

#include "base/error.hpp"
#include "cli/options.hpp"
#include "problem/text.hpp"
#include "search/processes.hpp"
#include "search/strategy.hpp"

namespace warpfold::cli {
namespace {

constexpr std::int64_t kAnyCount = std::numeric_limits<std::int64_t>::max();
constexpr int kMostJobs = 256;

// Adds flags to one subcommand. Values reach us as text, so that all numbers are read alike.
class Flags {
 public:
  Flags(CLI::App& command, Options& options) : command_(command), options_(options) {}

  CLI::Option* text(const std::string& name, const char* value, auto& field,
                    const std::string& help) {
    return add(name, value, help, [name, &field](const std::string& given) {
      // Most likely a shell variable that was not set.
      if (trim(given).empty()) fail("{} is empty", name);
      field = given;
    });
  }

  CLI::Option* integer(const std::string& name, const char* value, auto& field, std::int64_t least,
                       std::int64_t most, const std::string& help) {
    return add(name, value, help, [=, &field](const std::string& given) {
      const std::int64_t number = parse_integer(given, name);
      if (number < least) fail("{} must be at least {}, not {}", name, least, number);
      if (number > most) fail("{} must be at most {}, not {}", name, most, number);
      field = number;
    });
  }

  void duration(const std::string& name, std::optional<double>& field, const std::string& help) {
    add(name, "S", help, [=, &field](const std::string& given) {
      field = parse_number(given, name);
      if (!(*field > 0)) fail("{} must be more than 0, not {}", name, given);
    });
  }

  CLI::Option* repeated(const std::string& name, const char* value, std::vector<std::string>& field,
                        const std::string& help) {
    return command_.add_option(name, field, help)->type_name(value);
  }

  void flag(const std::string& name, bool& field, const std::string& help) {
    command_.add_flag(name, field, help);
  }

  // All that says what to compute and where, apart from the first input's layout.
  void work() {
    text("OP", "", options_.op, "A built-in operator, or an operator file")->required();
    repeated("--in", "NAME=FILE", options_.inputs, "An input's data: x=x.npy");
    text("--graph", "FILE", options_.graph, "Matrix Market or an edge list, for the index inputs");
    text("--dtype", "TYPE", options_.dtype, "f32, or with single tensors: bf16,weight=f32");
    text("--axis", "AXES", options_.axis, "-1 (the default), a list such as 0,2, or all");
    repeated("--dims", "I=N", options_.dims, "The sizes of indices that the shape leaves open")
        ->allow_extra_args(false);
    repeated("--set", "NAME=X", options_.scalars, "Scalars: eps=1e-6")->allow_extra_args(false);
    repeated("--dynamic", "I", options_.dynamic, "Indices whose sizes are the kernel's arguments")
        ->allow_extra_args(false);
    text("--target", "T", options_.target,
         "cpu, nvptx:sm_90, cuda:sm_90, rocm:gfx942, opencl; by default the best device present");
    text("--device", "MODEL", options_.device, "A model of device: H100");
    text("--cache", "MODE", options_.cache, "How times are taken; by default cold")
        ->check(CLI::IsMember({"cold", "warm"}));
    json();
  }

  void problem() {
    text("--shape", "SHAPE", options_.shape, "The first input's: 4096x1024");
    text("--strides", "LIST", options_.strides, "The first input's, in elements, if it is a view");
    integer("--alignment", "BYTES", options_.alignment, 1, 1 << 30,
            "The first input's, if it is less than 64");
    work();
  }

  void processes() {
    integer("--seed", "K", options_.seed, 0, kAnyCount, "Of the choice of configs, and the data");
    integer("--jobs", "J", options_.jobs, 1, kMostJobs, "Compilers at once; by default one a core");
    duration("--timeout", options_.timeout, "Seconds after which one candidate counts as hung");
  }

  void strategy() {
    options_.strategy = strategy_names().front();
    text("--strategy", "NAME", options_.strategy,
         fmt::format("{}; by default the first", fmt::join(strategy_names(), ", ")));
  }

  CLI::Option* config() {
    return add("--config", "C", "reduce=warp,vector=4; the rest is filled in",
               [&field = options_.config](const std::string& given) { field = given; });
  }
  CLI::Option* db() { return text("--db", "FILE", options_.db, "The log; by default warpfold.db"); }
  void emulate() { flag("--emulate", options_.emulate, "Run on the emulator, with no GPU"); }
  void json() { flag("--json", options_.json, "Print JSON"); }
  void output() { text("-o,--output", "FILE", options_.output_file, "Write here, not to stdout"); }

 private:
  CLI::Option* add(const std::string& name, const char* value, const std::string& help,
                   const std::function<void(const std::string&)>& take) {
    return command_.add_option_function<std::string>(name, take, help)->type_name(value);
  }

  CLI::App& command_;
  Options& options_;
};

using Command = int (*)(const Options&);

void declare_commands(CLI::App& app, Options& options, Command& chosen) {
  const auto declare = [&](const char* name, Command command, const char* help) {
    return Flags(
        *app.add_subcommand(name, help)->callback([&chosen, command] { chosen = command; }),
        options);
  };

  Flags tune = declare("tune", tune_command, "Search for the fastest schedule, and log each trial");
  tune.problem();
  tune.db();
  tune.integer(
      "--trials", "N", options.trials, 1, kAnyCount,
      fmt::format("The total, counting those in the log; by default at most {}", kDefaultTrials));
  tune.duration("--seconds", options.seconds, "Stop after about this long");
  tune.strategy();
  tune.text("--record", "FILE", options.recording,
            "Also write the problem's trials as CSV, for replay");
  tune.processes();

  Flags lookup = declare("lookup", lookup_command, "Give the best known schedule for a problem");
  lookup.problem();
  lookup.db();
  lookup.flag("--exact", options.exact, "Exit 1 unless this very problem was tuned");

  Flags run = declare("run", run_command, "Run an operator on .npy files");
  run.work();
  run.repeated("--out", "NAME=FILE", options.outputs, "An output: y=y.npy")->required();
  run.config()->excludes(run.db());
  run.emulate();

  Flags space = declare("space", space_command, "Describe a problem's schedules");
  space.problem();
  space.flag("--list", options.list, "List every config");

  Flags emit = declare("emit", emit_command, "Print the code of one schedule");
  emit.problem();
  emit.config();
  emit.text("--form", "FORM", options.form, "ir, llvm, source, asm or binary");
  emit.output();

  Flags check = declare("check", check_command, "Hold schedules against the reference");
  check.problem();
  check.config()->excludes(
      check.integer("--sample", "N", options.sample, 1, kAnyCount,
                    "So many at random; by default, every pair of knob values"));
  check.emulate();
  check.processes();

  Flags report = declare("report", report_command, "Summarise a log");
  report.db();
  report.text("--format", "FORMAT", options.format, "By default text")
      ->check(CLI::IsMember({"text", "json"}));
  report.json();
  report.output();

  Flags replay = declare("replay", replay_command, "Run a strategy on a recorded space");
  replay.text("SPACE", "", options.recording, "A .csv or .csv.gz of knobs, time_ms and status")
      ->required();
  replay.strategy();
  replay.integer("--trials", "N", options.trials, 1, kAnyCount,
                 fmt::format("For each seed; by default at most {}", kDefaultTrials));
  replay.integer("--seeds", "K", options.seeds, 1, kAnyCount, "Searches to average; by default 1");
  replay.integer("--seed", "K", options.seed, 0, kAnyCount, "The first of them; by default 0");
  replay.repeated("--prior", "FILE", options.priors, "Related recordings to start from");
  replay.json();

  declare("ops", ops_command, "List the built-in operators").json();
  declare("devices", devices_command, "List this machine's devices").json();
}

int run(int argc, char** argv) {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  serve_if_asked(arguments);

  CLI::App app("Finds the fastest schedule of a reduction kernel for a device.", "warpfold");
  app.set_version_flag("--version", "warpfold " WARPFOLD_VERSION);
  app.require_subcommand(0, 1);
  Options options;
  Command command = nullptr;
  declare_commands(app, options, command);
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    const auto chosen = app.get_subcommands();
    fail("{}; see warpfold {}--help", error.what(),
         chosen.empty() ? "" : chosen.front()->get_name() + " ");
  }
  if (command == nullptr) fail("a subcommand is missing\n\n{}", trim(app.help()));

  const int status = command(options);
  if (std::fflush(stdout) != 0) fail("cannot write to stdout: {}", std::strerror(errno));
  return status;
}

int complain(std::string_view message, int status) {
  std::fputs(fmt::format("warpfold: {}\n", message).c_str(), stderr);
  return status;
}

}  // namespace

int main(int argc, char** argv) {
  try {
    return run(argc, argv);
  } catch (const InputError& error) {
    return complain(error.what(), kBadInput);
  } catch (const std::bad_alloc&) {
    return complain("out of memory; try a smaller problem", kNoResult);
  } catch (const std::exception& error) {
    return complain(error.what(), kNoResult);
  }
}

}  // namespace warpfold::cli
