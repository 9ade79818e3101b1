#include "cli/cli.hpp"

#include <fmt/format.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstring>

#include "cli/flags.hpp"
#include "cli/progress.hpp"
#include "cli/signals.hpp"

namespace warpfold::cli {
namespace {

// Unlike its path, this stays the same program if the file is rebuilt during a long run.
constexpr const char* kOwnProgram = "/proc/self/exe";

// Lists a subcommand that is written in Python. The Python package's `warpfold` and
// scripts/warpfold run it themselves, so this program only says how to get it.
void declare_in_python(CLI::App& app, const char* name, const char* extra, const char* help) {
  CLI::App* const subcommand = app.add_subcommand(name, help)->prefix_command();
  subcommand->set_help_flag();
  subcommand->callback([=] {
    throw_error(
        "{0} is part of the Python package; pip install 'warpfold[{1}]' and use its warpfold "
        "command, or run scripts/warpfold {0} in a checkout",
        name, extra);
  });
}

void declare_all(const Subcommands& subcommands) {
  declare_tune(subcommands);
  declare_deploy(subcommands);
  declare_schedules(subcommands);
  declare_report(subcommands);
  declare_exchange(subcommands);
  declare_in_python(subcommands.app, "extract", "onnx", "Write the workload of an ONNX model");
  declare_in_python(subcommands.app, "fleet", "fleet",
                    "Tune a workload on a Ray cluster's devices");
  declare_listings(subcommands);
}

int parse_and_run(int argc, char** argv) {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  command::serve_if_asked(arguments);
  // A write past `ulimit -f` then fails as on a full disk, and the partial file is deleted.
  std::signal(SIGXFSZ, SIG_IGN);

  CLI::App app("Finds the fastest schedule of a reduction kernel for a device.", "warpfold");
  app.set_version_flag("--version", fmt::format("warpfold {}", tuning::version()));
  app.require_subcommand(0, 1);
  app.formatter(make_help_formatter());
  Options options{.setup = {.command = kOwnProgram, .stop = &stop_asked, .on_note = note}};
  Handler handler = nullptr;
  declare_all({app, options, handler});
  set_example(
      app, {"warpfold tune mean --shape 32x64x32x32 --axis 0,2,3 --seconds 5", "warpfold report"});
  try {
    const std::vector<std::string> words = repeat_list_flags(arguments);
    app.parse(std::vector(words.rbegin(), words.rend()));  // CLI11 takes them from the back.
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    throw_error("{}", explain_parse_error(app, error));
  }
  if (handler == nullptr) {
    const std::string help = app.help();
    throw_error("a subcommand is missing\n\n{}", help.substr(0, help.find_last_not_of('\n') + 1));
  }

  options.setup.cache = options.cache == "warm" ? tuning::Cache::warm : tuning::Cache::cold;
  const int status = handler(options);
  if (std::fflush(stdout) != 0) throw_error("cannot write to stdout: {}", std::strerror(errno));
  return status;
}

int print_error(std::string_view message, int status) {
  std::fputs(fmt::format("warpfold: {}\n", message).c_str(), stderr);
  return status;
}

}  // namespace

int main(int argc, char** argv) {
  try {
    return parse_and_run(argc, argv);
  } catch (const tuning::InputError& error) {
    return print_error(error.what(), kBadInput);
  } catch (const std::bad_alloc&) {
    return print_error("out of memory; try a smaller problem", kNoResult);
  } catch (const std::exception& error) {
    return print_error(error.what(), stop_asked ? stopped_status() : kNoResult);
  }
}

}  // namespace warpfold::cli
