#pragma once

#include <warpfold/warpfold.hpp>

namespace warpfold::cli {

// The command line as typed. Each subcommand takes some of these.
struct Options {
  std::string op;
  std::vector<std::string> shapes;
  std::string graph;
  std::string columns;
  std::optional<std::string> strides;
  std::optional<std::string> axis;
  std::optional<std::string> dtype;
  std::optional<int> alignment;
  std::vector<std::string> dims;
  std::vector<std::string> scalars;
  std::vector<std::string> dynamic;
  std::vector<std::string> without;
  bool batch_invariant = false;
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
  std::optional<std::string> form;
  std::string format = "text";
  std::string output_file;
};

// One for each combination of listed sizes. Only `tune` takes more than one.
std::vector<tuning::Problem> problems_of(const Options& options);
tuning::Problem problem_of(const Options& options);

// Of --in or --out.
std::map<std::string, std::filesystem::path> parse_files(const std::vector<std::string>& given,
                                                         std::string_view flag);

// A shell makes several words of `--shape {1,8}x768`. This gives each its own flag.
std::vector<std::string> repeat_list_flags(const std::vector<std::string>& arguments);

inline constexpr int kDone = 0;
inline constexpr int kNoResult = 1;
inline constexpr int kBadInput = 2;

// The subcommands. Each gives the exit status, or throws.
int lookup_command(const Options& options);
int run_command(const Options& options);
int space_command(const Options& options);
int emit_command(const Options& options);
int check_command(const Options& options);
int export_command(const Options& options);
int ops_command(const Options& options);
int devices_command(const Options& options);

}  // namespace warpfold::cli
