#pragma once

#include <vector>

#include "problem/problem.hpp"

// Rearranges the tensors of the problem that a fallback is compiled for, and so decides which
// strides its kernel accepts. A stride is an argument of the kernel if it spans a dim of dynamic
// size, and is fixed otherwise.
namespace warpfold {

// The dims along which the tensor varies, from the smallest stride to the largest.
std::vector<int> dims_inner_first(const Problem& problem, int tensor);

// Lays the tensor out densely, with its dims in this order.
void pack(Problem& problem, int tensor, const std::vector<int>& inner_first);

// Makes the tensors the fields of one array of records, with a record for each point of their
// dynamic dims. Returns false, and changes nothing, if a record would leave some field misaligned.
bool interleave(Problem& problem, const std::vector<int>& tensors);

// Makes all the strides that are arguments differ. A kernel takes equal ones as one argument, and
// so would refuse, say, a weight that is not square.
void separate_strides(Problem& problem);

}  // namespace warpfold
