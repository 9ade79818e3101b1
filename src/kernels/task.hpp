#pragma once

#include "kernels/provider.hpp"
#include "log/log.hpp"
#include "measure/timer.hpp"
#include "target/machine.hpp"

// Makes and compares tasks. A task is one problem of one operator on one device, and is the key
// under which the log stores trials.
namespace warpfold {

// Logged times hold only for the code that was timed, so raise this whenever generated code
// changes.
inline constexpr int kGeneratorVersion = 6;

// The user's data affects the key only through the IndexPattern of each index or offsets input.
Task make_task(const KernelSpace& space, const GivenInputs& given, const Machine& machine,
               Cache cache);
ProblemTraits make_traits(const Problem& problem);  // With no patterns.

SpaceOutline outline_space(const KernelSpace& space);

// The operator's name, file and changed scalars, for the log. The caller sets `task`.
Use make_use(const KernelSpace& space);
bool is_default(const ScalarDeclaration& scalar, double value);

// The distance between two problems of one operator, where 1 is a doubling of a kept size. Only the
// sizes of the `judged` indices count. Absent if the problems are not comparable, such as a row
// reduction and a column reduction.
std::optional<double> task_distance(const Task& task, const Task& wanted, IndexSet reduced,
                                    IndexSet judged = ~IndexSet{0});

bool is_current(const Task& task);  // It was timed with this code generator.

}  // namespace warpfold
