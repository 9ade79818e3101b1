#include "cli/cli.hpp"

#include <fmt/format.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstring>

#include "base/error.hpp"
#include "cli/flags.hpp"
#include "cli/output.hpp"
#include "problem/text.hpp"
#include "tuning/processes.hpp"

namespace warpfold::cli {
namespace {

// Unlike its path, this stays the same program if the file is rebuilt during a long run.
constexpr const char* kOwnProgram = "/proc/self/exe";

// The Python package's own `warpfold`, and scripts/warpfold, take these before they get here.
void declare_in_python(CLI::App& app, const char* name, const char* extra, const char* help) {
  CLI::App* const command = app.add_subcommand(name, help)->prefix_command();
  command->set_help_flag();
  command->callback([=] {
    fail(
        "{0} is part of the Python package; pip install 'warpfold[{1}]' and use its warpfold "
        "command, or run scripts/warpfold {0} in a checkout",
        name, extra);
  });
}

void declare_commands(const Commands& declare) {
  Options& options = declare.options;
  declare_tune(declare);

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

  declare_report(declare);

  Flags bundle = declare("export", export_command, "Write a bundle of kernels for the runtime");
  bundle.db();
  bundle.text("-o,--output", "BUNDLE", options.output_file, "The file to write")->required();
  bundle.each("--op", "OP", options.ops, "Names, files or all; by default those of the log");
  bundle.each("--dtype", "TYPE", options.dtypes, "Types for fallbacks, beside those in the log");
  bundle.each("--target", "T", options.targets, "By default those of the log's devices");
  bundle.each("--device", "MODEL", options.devices, "They need not be in this machine");
  bundle.cache("Which results serve where a problem has both; by default cold");
  bundle.jobs();
  bundle.json();

  declare_exchange(declare);
  declare_in_python(declare.app, "extract", "onnx", "Write the workload of an ONNX model");
  declare_in_python(declare.app, "fleet", "fleet", "Tune a workload on a Ray cluster's devices");
  declare("ops", ops_command, "List the built-in operators").json();
  declare("devices", devices_command, "List this machine's devices").json();
}

int run(int argc, char** argv) {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  serve_if_asked(arguments);
  // A write past `ulimit -f` then fails as on a full disk, and its draft is deleted.
  std::signal(SIGXFSZ, SIG_IGN);

  CLI::App app("Finds the fastest schedule of a reduction kernel for a device.", "warpfold");
  app.set_version_flag("--version", fmt::format("warpfold {}", tuning::version()));
  app.require_subcommand(0, 1);
  Options options{.setup = {.command = kOwnProgram, .stop = &stop_asked, .on_note = note}};
  Command command = nullptr;
  declare_commands({app, options, command});
  try {
    const std::vector<std::string> words = repeat_list_flags(arguments);
    app.parse(std::vector(words.rbegin(), words.rend()));  // CLI11 takes them from the back.
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    const auto chosen = app.get_subcommands();
    fail("{}; see warpfold {}--help", error.what(),
         chosen.empty() ? "" : chosen.front()->get_name() + " ");
  }
  if (command == nullptr) fail("a subcommand is missing\n\n{}", trim(app.help()));

  options.setup.cache = options.cache == "warm" ? tuning::Cache::warm : tuning::Cache::cold;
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
  } catch (const tuning::InputError& error) {
    return complain(error.what(), kBadInput);
  } catch (const std::bad_alloc&) {
    return complain("out of memory; try a smaller problem", kNoResult);
  } catch (const std::exception& error) {
    return complain(error.what(), stop_asked ? stopped_status() : kNoResult);
  }
}

}  // namespace warpfold::cli
