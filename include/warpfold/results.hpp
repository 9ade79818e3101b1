#pragma once

#include <warpfold/problem.hpp>

namespace warpfold::tuning {

struct LookupOptions {
  bool exact = false;    // Throw NoResult unless this very problem was tuned.
  bool varying = false;  // Fill in Found::varying, which takes longer.
};

struct Found {
  struct Source {
    std::string problem;
    std::string device;
    Cache cache = Cache::cold;
  };
  Config config;
  Match match = Match::by_default;
  std::optional<double> time_us;  // Only if it was measured for this very problem.
  std::optional<Source> source;   // The tuned problem that the config is from.
  bool noisy = false;             // The config was chosen by disturbed timings.
  Config varying;
  std::vector<std::pair<std::string, std::string>> macros;  // Of a user's own kernel.
};

Found lookup(const Problem& problem, const LookupOptions& options = {}, const Setup& setup = {});
// An answer for each device on which the log has the operator, or for the setup's own if it names
// one or the log has none.
std::vector<Found> lookup_each_device(const Problem& problem, const LookupOptions& options = {},
                                      const Setup& setup = {});

struct ExportOptions {
  std::filesystem::path output{};
  std::vector<std::string> ops{};  // Names, files or "all". With none, those of the log.
  std::vector<DType> dtypes{};     // For fallbacks, beside the types in the log.
  // Beside the setup's own. With none at all, every device of the log.
  std::vector<std::string> targets{};
  std::vector<std::string> devices{};
  std::function<void(std::size_t done, std::size_t total)> on_kernel{};
};

struct Exported {
  struct Device {
    std::string model;
    std::string target;
    int units = 0;  // 0 if nothing was tuned on it.
    int operators = 0;
    int kernels = 0;
    int tuned = 0;      // Entries for tuned problems,
    int timed = 0;      // those of them that have a time,
    int fallbacks = 0;  // and the other entries.
    // For NVIDIA, the oldest driver that loads every kernel: "CUDA 12.1". Otherwise empty.
    std::string driver;
  };
  struct Omission {
    std::string what;
    std::string why;
  };
  std::vector<Device> devices;
  std::vector<Omission> left_out;
};

Exported export_bundle(const ExportOptions& options, const Setup& setup = {});

}  // namespace warpfold::tuning
