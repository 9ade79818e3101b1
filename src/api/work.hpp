#pragma once

#include <map>
#include <string>
#include <warpfold/warpfold.hpp>

#include "kernels/provider.hpp"
#include "measure/given.hpp"

// Reads the files that a public Problem names, and binds it to its operator. All throw InputError,
// also for a problem with ranges.
namespace warpfold {

using Note = std::function<void(std::string_view)>;

struct Work {
  Provider op;
  Problem problem;
  GivenInputs given;
};

// What becomes of an input that neither --in nor --graph supplies.
enum class Missing { generated, left_out };

// Also checks that the given indices are in range. `note` may be empty.
Work read_work(Provider op, const tuning::Problem& asked, const Note& note,
               Missing missing = Missing::generated);

// The first half of read_work: it fills `given`, but does not bind the problem.
ProblemRequest read_request(const Signature& signature, const tuning::Problem& asked,
                            const Note& note, Missing missing, GivenInputs& given);

// The paths of --in or --out, by their tensors' names, and by their places in the signature.
using NamedFiles = std::map<std::string, std::filesystem::path>;
using Files = std::map<int, std::string>;
Files place_files(const Signature& signature, const NamedFiles& named, bool outputs);

}  // namespace warpfold
