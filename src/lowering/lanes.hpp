#pragma once

#include "lowering/accumulator.hpp"

// Moves values between the lanes of vectors, within one thread.
namespace warpfold::lowering {

// CPU only. There must be as many vectors as each has lanes.
std::vector<Expr> transpose_vectors(std::vector<Expr> vectors);

// Reduces the lanes of each of the states, and gives a state whose lane i has the result of
// states[i]. If their number is no power of two, further lanes pad it to one. More than one state
// needs the CPU, and there may be no more than each has lanes.
Tuple reduce_lanes(const Accumulator& accumulator, std::vector<Tuple> states);

// Likewise, for plain sums.
Expr sum_lanes(const std::vector<Expr>& vectors);

// Splits a term of several lanes into a term for each.
std::vector<Term> split_lanes(const Term& term, int lanes);

// The accumulator's identity, with this many lanes.
Partial identity_of(const Accumulator& accumulator, int lanes);

// The term that the accumulator takes from `values`.
Term make_term(const Accumulator& accumulator, Values& values, Expr mask, Expr position);

}  // namespace warpfold::lowering
