#pragma once

#include <string>
#include <vector>

#include "problem/problem.hpp"

// The first half of `bind`: finds which tensor axes each of the operator's indices stands for, and
// their sizes.
namespace warpfold {

// These throw InputError for a name that the signature does not have.
int find_index(const Signature& signature, const std::string& name);
int find_tensor(const Signature& signature, const std::string& name);
int find_scalar(const Signature& signature, const std::string& name);

// Whether the operator is purely elementwise, so that axes of different indices may be merged.
bool indices_are_alike(const Signature& signature);

// Throws InputError if an integer scalar cannot have the value.
void check_scalar(const Signature& signature, int scalar, double value);

// The axes of `shape` that --axis names, in order.
std::vector<int> chosen_axes(const ProblemRequest& request, const Extents& shape);

// The axes of the iteration space, before any is merged or dropped. The first input's come first,
// in order, with one for each part of a split axis such as (g c). Each index that it lacks adds
// one.
std::vector<Dim> find_axes(const Signature& signature, const ProblemRequest& request);

// For each axis of the tensor as the user sees it, the positions in `axes` of its parts, outermost
// first.
std::vector<std::vector<int>> parts_of(const Signature& signature, const TensorDeclaration& tensor,
                                       const std::vector<Dim>& axes);

}  // namespace warpfold
