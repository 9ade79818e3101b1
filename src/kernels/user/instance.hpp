#pragma once

#include "formats/kernels/definition.hpp"
#include "kernels/provider.hpp"

// A user's kernel under one config and problem: the text to compile, and how to launch it.
namespace warpfold {

struct KernelInstance {
  Macros macros;
  std::string text;  // The macros, and then the source.
  std::vector<std::string> options;
  std::string entry;
  Plan plan;  // With the names of the source, which a compiler may mangle.

  std::string code() const;  // As Compiled::code.
};

// Throws ArithmeticError if this config has no launch, as when its grid is empty, and another
// InputError if the file is at fault.
KernelInstance instantiate(const KernelDefinition& kernel, const std::string& source,
                           const Problem& problem, const KnobValues& config);

// The options of the file, one word each. The folders of -I go to `include_folders` instead, since
// what they hold is read with the source.
std::vector<Snippet> split_options(const KernelDefinition& kernel,
                                   std::vector<std::string>& include_folders);

// The binaries in order of preference. It puts their names in the plan. Throws CompileError, or
// InputError if the compiler is missing.
std::vector<Binary> compile_instance(Language language, KernelInstance& instance,
                                     const Target& target, Runner runner);

// What `emit` prints.
std::string list_instance(Language language, KernelInstance instance, const Target& target,
                          Form form);

}  // namespace warpfold
