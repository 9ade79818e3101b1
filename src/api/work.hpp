#pragma once

#include <map>
#include <string>
#include <warpfold/warpfold.hpp>

#include "kernels/provider.hpp"
#include "measure/given.hpp"

// From a problem as it was asked, and the files that it names, to a bound one and its data. All
// throw InputError, also for a range.
namespace warpfold {

using Note = std::function<void(std::string_view)>;

struct Work {
  Provider op;
  Problem problem;
  GivenInputs given;
};

// What becomes of an input that neither --in nor --graph supplies.
enum class Missing { generated, left_out };

// No given index is out of range. `note` may be empty.
Work read_work(Provider op, const tuning::Problem& asked, const Note& note,
               Missing missing = Missing::generated);

// Its first half, which fills `given` and binds nothing.
ProblemRequest read_request(const Signature& signature, const tuning::Problem& asked,
                            const Note& note, Missing missing, GivenInputs& given);

// The paths of --in or --out, by their tensors' names, and by their places in the signature.
using NamedFiles = std::map<std::string, std::filesystem::path>;
using Files = std::map<int, std::string>;
Files place_files(const Signature& signature, const NamedFiles& named, bool outputs);

}  // namespace warpfold
