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

// What `export` puts into a bundle.
namespace warpfold {

// By position, the scalars that were tuned with another value than their default, with that value.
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
    std::vector<Binary> binaries;  // The best first: a cubin, then its PTX.
  };
  // A kernel's claim to a problem. Of the entries whose plans fit it, a batch-invariant one wins;
  // then an exact match; then the nearest by its sizes, and the lowest rank among those; and last a
  // fallback, by rank.
  struct Entry {
    std::size_t kernel = 0;
    bool fallback = false;
    bool batch_invariant = false;  // Only the reduced indices count for its nearness.
    Extents sizes;                 // Each index's, in the problem that it was tuned on.
    int rank = 0;
    std::string label;              // Of that problem.
    std::optional<double> time_us;  // Only if this very kernel was timed on that problem.
    std::string problem;   // Its key in the log. Without one, the entry is never an exact match.
    TunedScalars scalars;  // A launch must give these.
  };

  int generator = 0;
  std::vector<Device> devices;
  std::vector<Operator> operators;
  std::vector<Kernel> kernels;
  std::vector<Entry> entries;
};

// Throws InputError if there is something at the path that is neither a bundle nor an empty file.
void check_bundle_path(const std::filesystem::path& path);

// The file appears whole or not at all, so a service may be reading the one that it replaces.
void write_bundle(const std::filesystem::path& path, const BundleContents& contents);

}  // namespace warpfold
