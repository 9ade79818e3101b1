#pragma once

#include <cstddef>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "tuning/tune.hpp"

// Reads a shape range's kernel set, as the log has it.
namespace warpfold {

// The range's logged kernel set, if it was made at exactly these points.
std::optional<KernelSet> find_kernel_set(const Log& log, const std::string& range,
                                         const std::set<TaskId>& points);

std::size_t count_kernels(const KernelSet& kernel_set);

// A run that is short of time leaves these two kinds of work to the next.
bool has_every_fallback_time(const KernelSet& kernel_set);
bool has_unmeasured_region(const KernelSet& kernel_set);

// `summaries` must include those of the kernel set's points.
RangeResult read_kernel_set(const Signature& signature, const KernelSet& kernel_set,
                            const std::vector<TaskSummary>& summaries);

}  // namespace warpfold
