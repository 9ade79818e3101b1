#pragma once

#include <map>
#include <string>
#include <vector>

#include "cli/options.hpp"
#include "measure/given.hpp"
#include "operator/operator.hpp"

// From flags and the files that they name to a problem and its data. All throw InputError.
namespace warpfold::cli {

struct Work {
  Operator op;
  Problem problem;
  GivenInputs given;
};

// What becomes of an input that neither --in nor --graph supplies.
enum class Missing { generated, left_out };

// No given index is out of range.
Work read_work(Operator op, const Options& options, Missing missing = Missing::generated);

// The paths of --in or --out, by their tensors' places in the signature.
using Files = std::map<int, std::string>;
Files parse_files(const Signature& signature, const std::vector<std::string>& given, bool outputs);

}  // namespace warpfold::cli
