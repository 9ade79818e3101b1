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

// Which operators, devices and tasks an export is of.
namespace warpfold {

struct Selection {
  struct Device {
    std::string model;
    int units = 0;  // 0 if the log lacks it.
    Target target;  // For its fallbacks.
  };
  // A task that can be compiled again, with its operator's own names.
  struct Tuned {
    TaskSummary summary;
    Problem problem;
    Target target;
    std::size_t device = 0;
    TunedScalars scalars;
  };
  struct Op {
    Provider op;
    std::string meaning;   // That of its tasks.
    TunedScalars scalars;  // Of any of its problems.
    std::vector<Tuned> tasks;
  };
  std::vector<Device> devices;
  std::vector<Op> ops;
  std::vector<ExportResult::Omission> left_out;
};

// Throws InputError if that leaves no operator.
Selection select_for_export(const std::optional<Log>& log, const ExportSettings& settings);

// "softmax 4096x1024 f32 axis 1 on NVIDIA H100"
std::string describe(const Task& task);

}  // namespace warpfold
