#pragma once

#include <fmt/format.h>

#include <CLI/App.hpp>
#include <limits>

#include "base/error.hpp"
#include "cli/options.hpp"
#include "problem/text.hpp"

namespace warpfold::cli {

inline constexpr std::int64_t kAnyCount = std::numeric_limits<std::int64_t>::max();
inline constexpr int kMostJobs = 256;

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

  // One value each time that it is given.
  CLI::Option* each(const std::string& name, const char* value, std::vector<std::string>& field,
                    const std::string& help) {
    return repeated(name, value, field, help)->allow_extra_args(false);
  }

  void flag(const std::string& name, bool& field, const std::string& help) {
    command_.add_flag(name, field, help);
  }

  // All that says what to compute and where, apart from the first input's layout.
  void work() {
    text("OP", "", options_.op, "A built-in operator, or an operator file")->required();
    repeated("--in", "NAME=FILE", options_.inputs, "An input's data: x=x.npy");
    text("--graph", "FILE", options_.graph, "Matrix Market or an edge list, for the index inputs");
    text("--columns", "S,T[,W]", options_.columns,
         "The edge list's source, target and weight, by name or by number from 1");
    text("--dtype", "TYPE", options_.dtype, "f32, or with single tensors: bf16,weight=f32");
    text("--axis", "AXES", options_.axis, "-1 (the default), a list such as 0,2, or all");
    each("--dims", "I=N", options_.dims, "The sizes of indices that the shape leaves open");
    each("--set", "NAME=X", options_.scalars, "Scalars: eps=1e-6");
    each("--dynamic", "I", options_.dynamic, "Indices whose sizes are the kernel's arguments");
    each("--without", "NAME", options_.without, "Optional inputs that are left out: bias");
    flag("--batch-invariant", options_.batch_invariant,
         "A row's result must not depend on the rows beside it");
    text("--target", "T", options_.setup.target,
         "cpu, nvptx:sm_90, cuda:sm_90, rocm:gfx942, opencl; by default the best device present");
    text("--device", "MODEL", options_.setup.device, "A model of device: H100");
    cache("How times are taken; by default cold");
    json();
  }

  void problem(const std::string& shapes = "4096x1024") {
    each("--shape", "SHAPE", options_.shapes, "The first input's: " + shapes);
    text("--strides", "LIST", options_.strides, "The first input's, in elements, if it is a view");
    integer("--alignment", "BYTES", options_.alignment, 1, 1 << 30,
            "The first input's, if it is less than 64");
    work();
  }

  // In place of the flags that `problem` has added.
  void workload() {
    CLI::Option* const workload =
        text("--workload", "FILE", options_.workload,
             fmt::format("A file of problems, in place of OP; or one of {}",
                         fmt::join(tuning::workloads(), ", ")));
    command_.get_option("OP")->required(false);
    for (const char* name :
         {"OP", "--shape", "--strides", "--alignment", "--in", "--graph", "--columns", "--dtype",
          "--axis", "--dims", "--set", "--dynamic", "--without"}) {
      workload->excludes(name);
    }
  }

  void cache(const std::string& help) {
    text("--cache", "MODE", options_.cache, help)->check(CLI::IsMember({"cold", "warm"}));
  }

  void jobs() {
    integer("--jobs", "J", options_.setup.jobs, 1, kMostJobs,
            "Compilers at once; by default one a core");
  }

  void processes() {
    integer("--seed", "K", options_.seed, 0, kAnyCount, "Of the choice of configs, and the data");
    jobs();
    duration("--timeout", options_.setup.timeout,
             "Seconds after which one candidate counts as hung");
  }

  void strategy() {
    text("--strategy", "NAME", options_.strategy,
         fmt::format("{}; by default the first", fmt::join(tuning::strategies(), ", ")));
  }

  CLI::Option* config() {
    return add("--config", "C", "reduce=warp,vector=4; the rest is filled in",
               [&field = options_.config](const std::string& given) { field = given; });
  }
  CLI::Option* db() {
    return text("--db", "FILE", options_.setup.db, "The log; by default warpfold.db");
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

using Command = int (*)(const Options&);

// Adds subcommands.
struct Commands {
  Flags operator()(const char* name, Command command, const char* help) const {
    return {*app.add_subcommand(name, help)->callback([&to = chosen, command] { to = command; }),
            options};
  }

  CLI::App& app;
  Options& options;
  Command& chosen;
};

void declare_tune(const Commands& declare);
void declare_report(const Commands& declare);
void declare_exchange(const Commands& declare);

}  // namespace warpfold::cli
