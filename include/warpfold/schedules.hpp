#pragma once

#include <warpfold/problem.hpp>

namespace warpfold::tuning {

struct RunOptions {
  std::map<std::string, std::filesystem::path> outputs{};  // .npy files, by the tensors' names.
  std::optional<std::string> config{};                     // Absent: the answer of `lookup`.
  bool emulate = false;
};

struct Ran {
  Config config;
  std::optional<Match> match;  // Absent if the config was given.
};

Ran run(const Problem& problem, const RunOptions& options, const Setup& setup = {});

struct SpaceOptions {
  bool list = false;          // Fill in `configs`,
  bool list_varying = false;  // and each one's `varying`, which takes longer.
};

struct Schedules {
  struct Listed {
    Config config;
    std::size_t rank = 0;  // By the hardware's figures alone; 1 is the default schedule.
    std::vector<std::pair<std::string, double>> features;
    Config varying;
  };
  Subject subject;
  std::int64_t size = 0;
  std::vector<std::pair<std::string, std::vector<KnobValue>>> domains;
  Config default_config;
  std::map<std::string, std::int64_t> rejections;  // How many combinations each reason rejected.
  std::vector<Listed> configs;
  bool estimated = false;  // The size and the rejections, since the space is too large to list.
  Config default_varying;
};

Schedules space(const Problem& problem, const SpaceOptions& options = {}, const Setup& setup = {});

enum class Form { ir, llvm, source, assembly, binary };

struct EmitOptions {
  std::string config{};            // The knobs left out are filled in.
  std::optional<Form> form{};      // Absent: source for cuda and opencl, else assembly.
  std::filesystem::path output{};  // Also write the code here.
};

struct Emitted {
  Config config;
  std::string code;
};

Emitted emit(const Problem& problem, const EmitOptions& options = {}, const Setup& setup = {});

struct CheckOptions {
  // With neither, enough configs to cover every pair of knob values.
  std::optional<std::string> config{};
  std::optional<std::int64_t> sample{};
  std::uint64_t seed = 0;
  bool emulate = false;
  std::function<void(const Trial&, std::size_t done, std::size_t total)> on_trial{};
};

struct Checked {
  Subject subject;
  std::size_t checked = 0;
  std::vector<Trial> failures;
  // Outputs that rounding leaves so open, on this data, that a wrong kernel would pass too.
  std::vector<std::string> unproved;
  // What a user's own kernel was checked against: "formulas", "files" or "the default config".
  std::string reference;
};

Checked check(const Problem& problem, const CheckOptions& options = {}, const Setup& setup = {});

}  // namespace warpfold::tuning
