#pragma once

#include "kernels/provider.hpp"
#include "log/log.hpp"
#include "measure/timer.hpp"
#include "target/machine.hpp"

// A task is one problem of one operator on one device, as the log knows it.
namespace warpfold {

// Logged times hold only for the code that was timed, so any change in generated code raises this.
inline constexpr int kGeneratorVersion = 3;

// Of the given data, only the patterns of index and offsets inputs enter the key.
Task make_task(const KernelSpace& space, const GivenInputs& given, const Machine& machine,
               Cache cache);

Use make_use(const KernelSpace& space);  // The caller fills in its task.
bool is_default(const ScalarDeclaration& scalar, double value);

// How unlike two problems of one operator are, in doublings of a kept size. Absent if they have
// little to do with each other, as with a reduction along rows and one along columns.
std::optional<double> task_distance(const Task& task, const Task& wanted, IndexSet reduced,
                                    IndexSet judged = ~IndexSet{0});

std::string without_patterns(const Task& task);  // Its Problem::key.
bool is_batch_invariant(const Task& task);
bool is_current(const Task& task);  // It was timed with this code generator.

}  // namespace warpfold
