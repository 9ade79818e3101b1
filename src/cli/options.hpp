#pragma once

#include <warpfold/command.hpp>
#include <warpfold/warpfold.hpp>

namespace warpfold::cli {

namespace command = tuning::command;

// The values of all flags. Each subcommand has flags for some of them.
struct Options {
  std::string op;
  command::ProblemFlags problem;
  std::string graph;
  std::optional<int> alignment;
  bool batch_invariant = false;
  bool generated = false;
  std::string workload;

  tuning::Setup setup;
  std::string cache = "cold";
  std::optional<std::string> config;
  bool emulate = false;
  bool json = false;

  std::optional<std::int64_t> trials;
  std::optional<double> seconds;
  std::optional<int> kernels;
  std::string shard;
  std::string gpus;
  bool dry_run = false;
  std::string strategy;
  std::uint64_t seed = 0;
  std::optional<std::int64_t> sample;

  std::string recording;
  std::vector<std::string> priors;
  std::int64_t seeds = 1;

  std::vector<std::string> logs;
  std::string against;
  std::optional<double> tolerance;

  std::vector<std::string> ops;
  std::vector<std::string> dtypes;
  std::vector<std::string> targets;
  std::vector<std::string> devices;

  bool exact = false;
  bool list = false;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::string form;
  std::string format = "text";
  std::string output_file;
};

// One for each combination of listed sizes. Only `tune` takes more than one.
std::vector<tuning::Problem> problems_of(const Options& options);
tuning::Problem problem_of(const Options& options);

// Parses the NAME=FILE values of --in or --out.
std::map<std::string, std::filesystem::path> parse_files(const std::vector<std::string>& given,
                                                         std::string_view flag);

// A shell expands `--shape {1,8}x768` to `--shape 1x768 8x768`. This repeats the flag before each
// further word, for --shape and --dims.
std::vector<std::string> repeat_list_flags(const std::vector<std::string>& arguments);

// Throws if a flag's value is blank, which is most likely a shell variable that was not set.
void require_value(std::string_view value, std::string_view flag);

}  // namespace warpfold::cli
