#pragma once

#include <fmt/format.h>

#include <CLI/App.hpp>
#include <algorithm>
#include <limits>

#include "cli/errors.hpp"
#include "cli/help.hpp"
#include "cli/options.hpp"

namespace warpfold::cli {

inline constexpr std::int64_t kAnyCount = std::numeric_limits<std::int64_t>::max();
inline constexpr int kMostJobs = 256;

// Adds flags to one subcommand: first by their type, then those that several subcommands share.
// CLI11 passes each value on as text, so numbers are parsed by the same rules as in workload files.
class Flags {
 public:
  Flags(CLI::App& command, Options& options) : command_(command), options_(options) {}

  CLI::Option* text(const std::string& name, const char* value, auto& field,
                    const std::string& help) {
    return add(name, value, help, [name, &field](const std::string& given) {
      require_value(given, name);
      field = given;
    });
  }

  void choice(const std::string& name, const char* value, std::string& field,
              const std::vector<std::string>& choices, const std::string& help) {
    add(name, value, fmt::format("{}; {}", fmt::join(choices, ", "), help),
        [=, &field](const std::string& given) {
          require_value(given, name);
          if (std::ranges::count(choices, given) == 0) {
            throw_error("unknown {} '{}'; {} takes {}{}", name.substr(2), given, name,
                        fmt::join(choices, ", "), command::did_you_mean(given, choices));
          }
          field = given;
        });
  }

  CLI::Option* integer(const std::string& name, const char* value, auto& field, std::int64_t least,
                       std::int64_t most, const std::string& help) {
    return add(name, value, help, [=, &field](const std::string& given) {
      const std::int64_t number = command::parse_integer(given, name);
      if (number < least) throw_error("{} must be at least {}, not {}", name, least, number);
      if (number > most) throw_error("{} must be at most {}, not {}", name, most, number);
      field = number;
    });
  }

  void duration(const std::string& name, std::optional<double>& field, const std::string& help) {
    add(name, "S", help, [=, &field](const std::string& given) {
      field = command::parse_number(given, name);
      if (!(*field > 0)) throw_error("{} must be more than 0, not {}", name, given);
    });
  }

  // Takes one or more values, and may be given several times.
  CLI::Option* many(const std::string& name, const char* value, std::vector<std::string>& field,
                    const std::string& help) {
    return command_.add_option(name, field, help)->type_name(value);
  }

  // Takes one value, and may be given several times.
  CLI::Option* each(const std::string& name, const char* value, std::vector<std::string>& field,
                    const std::string& help) {
    return many(name, value, field, help)->allow_extra_args(false);
  }

  void flag(const std::string& name, bool& field, const std::string& help) {
    command_.add_flag(name, field, help);
  }

  void example(const std::vector<std::string>& lines) { set_example(command_, lines); }

  // What to compute and on which device, but for the first input's shape and layout.
  void problem_without_shape() {
    text("OP", "", options_.op, "A built-in operator, or an operator, kernel or T1 file")
        ->required();
    many("--in", "NAME=FILE", options_.inputs, "An input's data: x=x.npy");
    text("--graph", "FILE", options_.graph, "Matrix Market or an edge list, for the index inputs");
    text("--columns", "S,T[,W]", options_.problem.columns,
         "The edge list's source, target and weight, by name or by number from 1");
    text("--dtype", "TYPE", options_.problem.dtype,
         "The element type, and those of single tensors: bf16,weight=f32");
    text("--axis", "AXES", options_.problem.axis,
         "The axes to run along: 0,2 or all; by default -1");
    each("--dims", "I=N", options_.problem.dims, "The sizes of indices that the shape leaves open");
    each("--set", "NAME=X", options_.problem.scalars, "Scalars: eps=1e-6");
    each("--dynamic", "I", options_.problem.dynamic,
         "Indices whose sizes are the kernel's arguments");
    each("--without", "NAME", options_.problem.without, "Optional inputs that are left out: bias");
    flag("--batch-invariant", options_.batch_invariant,
         "A row's result must not depend on the rows beside it");
    flag("--generated", options_.generated,
         "Of a kernel file, take warpfold's own kernels for its formulas");
    text("--target", "T", options_.setup.target,
         "cpu, nvptx:sm_90, cuda:sm_90, rocm:gfx942, opencl; by default the best device present");
    text("--device", "MODEL", options_.setup.device, "A model of device: H100");
    cache("the state of the cache while timing; by default cold");
    json();
  }

  void problem(const std::string& shapes = "4096x1024") {
    each("--shape", "SHAPE", options_.problem.shapes, "The first input's shape: " + shapes);
    text("--strides", "LIST", options_.problem.strides,
         "The first input's strides, in elements, if it is a view");
    integer("--alignment", "BYTES", options_.alignment, 1, 1 << 30,
            "The first input's alignment, if it is less than 64");
    each("--layout", "NAME=VIEW", options_.problem.layouts,
         "Any tensor's type, shape, strides and alignment: weight=f32:512x64:1,512:16");
    problem_without_shape();
  }

  // Call it after `problem`, whose flags it excludes.
  void workload() {
    CLI::Option* const workload =
        text("--workload", "FILE", options_.workload,
             fmt::format("A file of problems, in place of OP; or one of {}",
                         fmt::join(tuning::workloads(), ", ")));
    command_.get_option("OP")->required(false);
    for (const char* name :
         {"OP", "--shape", "--strides", "--alignment", "--layout", "--in", "--graph", "--columns",
          "--dtype", "--axis", "--dims", "--set", "--dynamic", "--without", "--generated"}) {
      workload->excludes(name);
    }
  }

  void cache(const std::string& help) {
    choice("--cache", "MODE", options_.cache, {"cold", "warm"}, help);
  }

  void jobs() {
    integer("--jobs", "J", options_.setup.jobs, 1, kMostJobs,
            "Compiler processes; by default one for each core");
  }

  void trial_settings() {
    integer("--seed", "K", options_.seed, 0, kAnyCount,
            "Seeds the choice of configs, and the test data");
    jobs();
    duration("--timeout", options_.setup.timeout,
             "Seconds after which one candidate counts as hung");
  }

  void strategy() {
    text("--strategy", "NAME", options_.strategy,
         fmt::format("{}; by default the first", fmt::join(tuning::strategies(), ", ")));
  }

  CLI::Option* config() {
    return add("--config", "C", "A schedule: reduce=warp,vector=4; knobs left out are filled in",
               [&field = options_.config](const std::string& given) { field = given; });
  }
  CLI::Option* db() {
    return text("--db", "FILE", options_.setup.db, "The tuning log; by default warpfold.db");
  }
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

// Does a subcommand's work. It returns the exit status, or throws.
using Handler = int (*)(const Options&);

// Adds subcommands to the program. Parsing then sets `chosen` to the handler of the one typed.
struct Subcommands {
  Flags add(const char* name, Handler handler, const char* help) const {
    return {*app.add_subcommand(name, help)->callback([&to = chosen, handler] { to = handler; }),
            options};
  }

  CLI::App& app;
  Options& options;
  Handler& chosen;
};

// Each is in the file of its name, with the handlers of its subcommands.
void declare_tune(const Subcommands& subcommands);
void declare_deploy(const Subcommands& subcommands);     // lookup, export, run
void declare_schedules(const Subcommands& subcommands);  // space, emit, check
void declare_report(const Subcommands& subcommands);
void declare_exchange(const Subcommands& subcommands);  // replay, merge, t4
void declare_listings(const Subcommands& subcommands);  // ops, devices

}  // namespace warpfold::cli
