#pragma once

#include <atomic>
#include <cstddef>
#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "measure/timer.hpp"
#include "problem/dtype.hpp"

// Exports a log as a bundle: compiles the tuned kernels, their variants and the fallbacks, and
// writes them to one file for the runtime.
namespace warpfold {

struct ExportSettings {
  std::filesystem::path log;  // It need not exist if `ops` is given.
  std::filesystem::path bundle;
  std::vector<std::string> ops;  // Names, files or "all". If empty, the log's operators.
  std::vector<DType> dtypes;     // Types that get fallbacks, besides those in the log.
  // As --target and --device take them. If both are empty, every device in the log is exported. A
  // single target together with devices is the back end for all of them; otherwise each entry
  // selects its own device.
  std::vector<std::string> targets;
  std::vector<std::string> devices;
  Cache cache = Cache::cold;                // Preferred if a problem was tuned both cold and warm.
  int jobs = 0;                             // How many compile at once; 0 is one for each core.
  const std::atomic<bool>* stop = nullptr;  // Once it is set, Interrupted is thrown.
  std::string program;  // The warpfold command, if it is not the running program.
};

struct ExportResult {
  struct Device {
    std::string model;
    std::string target;  // "nvptx:sm_90"
    int units = 0;       // 0 if nothing was tuned on it.
    int operators = 0;
    int kernels = 0;
    int tuned = 0;      // Entries for tuned problems.
    int timed = 0;      // Those tuned entries that have a time.
    int fallbacks = 0;  // Entries for fallbacks.
    // For NVIDIA, the oldest driver that loads every kernel: "CUDA 12.1". Otherwise empty.
    std::string driver;
  };
  struct Omission {
    std::string what;  // "softmax 4096x1024 f32 axis 1 on NVIDIA H100"
    std::string why;   // With the remedy, if there is one.
  };
  std::vector<Device> devices;
  std::vector<Omission> left_out;
};

// Compiles in child processes. Unless `settings.program` is set, they run this program, which must
// call serve_if_asked before anything else. Throws InputError if there is nothing to export.
// `progress` is called by one thread at a time.
ExportResult export_bundle(
    const ExportSettings& settings,
    const std::function<void(std::size_t done, std::size_t total)>& progress = {});

}  // namespace warpfold
