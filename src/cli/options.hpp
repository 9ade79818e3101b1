#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace warpfold::cli {

// The command line as typed. Each subcommand takes some of these.
struct Options {
  std::string op;
  std::optional<std::string> shape;
  std::optional<std::string> graph;
  std::optional<std::string> strides;
  std::optional<std::string> axis;
  std::optional<std::string> dtype;
  std::optional<int> alignment;
  std::vector<std::string> dims;
  std::vector<std::string> scalars;
  std::vector<std::string> dynamic;

  std::string target;
  std::string device;
  std::string cache = "cold";
  std::string db = "warpfold.db";
  std::optional<std::string> config;
  bool emulate = false;
  bool json = false;

  std::optional<std::int64_t> trials;
  std::optional<double> seconds;
  std::string strategy;
  std::uint64_t seed = 0;
  std::optional<int> jobs;
  std::optional<double> timeout;
  std::optional<std::int64_t> sample;

  std::string recording;
  std::vector<std::string> priors;
  std::int64_t seeds = 1;

  bool exact = false;
  bool list = false;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::optional<std::string> form;
  std::string format = "text";
  std::optional<std::string> output_file;
};

inline constexpr int kDone = 0;
inline constexpr int kNoResult = 1;
inline constexpr int kBadInput = 2;

// The subcommands. Each gives the exit status, or throws.
int tune_command(const Options& options);
int lookup_command(const Options& options);
int run_command(const Options& options);
int space_command(const Options& options);
int emit_command(const Options& options);
int check_command(const Options& options);
int report_command(const Options& options);
int replay_command(const Options& options);
int ops_command(const Options& options);
int devices_command(const Options& options);

}  // namespace warpfold::cli
