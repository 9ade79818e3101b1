#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "deploy/export.hpp"
#include "kernels/provider.hpp"
#include "log/log.hpp"
#include "runtime/contents.hpp"
#include "target/target.hpp"

// Decides which operators, devices and logged tasks go into a bundle.
namespace warpfold {

struct Selection {
  struct Device {
    std::string model;
    int units = 0;  // 0 if the device is not in the log.
    Target target;  // What its fallbacks are compiled for.
  };
  // A logged task that can be compiled again. It uses the names of the operator being exported,
  // which may differ from those it was logged under.
  struct Tuned {
    TaskSummary summary;
    Problem problem;
    Target target;
    std::size_t device = 0;
    TunedScalars scalars;
  };
  struct Op {
    Provider op;
    std::string meaning;   // The meaning that its tasks were logged under.
    TunedScalars scalars;  // Merged over all its problems.
    std::vector<Tuned> tasks;
  };
  std::vector<Device> devices;
  std::vector<Op> ops;
  std::vector<ExportResult::Omission> left_out;
};

// Throws InputError if there is no operator to export.
Selection select_for_export(const std::optional<Log>& log, const ExportSettings& settings);

// "softmax 4096x1024 f32 axis 1 on NVIDIA H100"
std::string describe(const Task& task);

}  // namespace warpfold
