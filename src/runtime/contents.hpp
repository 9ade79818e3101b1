#pragma once

#include <cstddef>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "devices/device.hpp"
#include "problem/index_uses.hpp"
#include "problem/plan.hpp"
#include "problem/size_limits.hpp"

// A bundle's contents as plain data, which `export` fills in and writes to a file.
namespace warpfold {

// The scalars that were tuned with a value other than their default: position in the signature, to
// that value.
using TunedScalars = std::map<std::size_t, double>;

struct BundleContents {
  struct Device {
    Api api = Api::cpu;
    std::string model;  // As the driver names it, or as a target file does: "H100".
    std::string arch;   // "sm_90", "gfx942", "avx512"; empty for plain OpenCL.
    int units = 0;      // 0 if nothing was timed on it.
  };
  struct Operator {
    Signature signature;  // Its name is unique in the bundle.
    std::string meaning;
    std::optional<IndexUses> index_uses;
  };
  struct Kernel {
    std::size_t device = 0;
    std::size_t op = 0;
    std::string config;
    Plan plan;
    std::vector<Binary> binaries;  // In order of preference: a cubin, then its PTX.
  };
  // Says that a kernel is meant for a problem; a kernel may have several entries. Among the entries
  // whose plans accept a call, the runtime prefers, in this order: batch-invariant ones, tuned ones
  // within their limits, fallbacks, the closest device, an exact match, the nearest sizes, and the
  // lowest rank.
  struct Entry {
    std::size_t kernel = 0;
    bool fallback = false;
    bool batch_invariant = false;  // If so, batch sizes are ignored in finding the nearest.
    Extents sizes;                 // The extent of each index in the problem that it was tuned on.
    int rank = 0;
    std::string label;              // That problem's label.
    std::optional<double> time_us;  // Present only if this kernel was timed on that problem.
    // The problem's key in the log. If empty, the entry never matches exactly.
    std::string problem;
    TunedScalars scalars;  // A launch must pass these explicitly.
    // The sizes at which it comes before the fallbacks. Absent if it does at all sizes.
    std::optional<std::vector<SizeLimits>> limits;
  };

  int generator = 0;
  std::vector<Device> devices;
  std::vector<Operator> operators;
  std::vector<Kernel> kernels;
  std::vector<Entry> entries;
};

// Throws InputError if there is something at the path that is neither a bundle nor an empty file.
void check_bundle_path(const std::filesystem::path& path);

// Replaces the file atomically, so a service may go on reading the old one.
void write_bundle(const std::filesystem::path& path, const BundleContents& contents);

}  // namespace warpfold
