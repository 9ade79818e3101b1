#pragma once

#include "kernels/user/package.hpp"
#include "measure/oracle.hpp"

// What a user's kernel is checked against: its file's formulas, given outputs, or else the outputs
// of its default config.
namespace warpfold {

// Whether some output has neither a formula nor given values.
bool needs_default_config(const KernelDefinition& kernel);

// A tensor from the bytes of its file, contiguous. Throws InputError.
Tensor parse_data_file(const KernelDefinition& kernel, int tensor, const std::string& bytes);

Oracle make_user_oracle(const std::shared_ptr<const KernelDefinition>& kernel,
                        const std::map<int, KernelPackage::DataFile>& files, const Problem& problem,
                        std::uint64_t seed, GivenInputs given);

}  // namespace warpfold
