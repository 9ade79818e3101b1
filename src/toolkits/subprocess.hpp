#pragma once

#include <string>
#include <vector>

// Runs an external tool, such as ptxas, and captures its output.
namespace warpfold {

struct Finished {
  int status = 0;      // As waitpid gives it.
  std::string output;  // Standard output and standard error together.
};

// Runs a program, given by its path or found on the PATH, and waits for it. Throws an InputError if
// it cannot be started.
Finished run_program(std::vector<std::string> command);

}  // namespace warpfold
