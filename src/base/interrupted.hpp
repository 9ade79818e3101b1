#pragma once

#include <stdexcept>

// The exception that unwinds a run when it is asked to stop, as by Ctrl-C.
namespace warpfold {

// Thrown from a wait once the caller's stop flag is set.
class Interrupted : public std::runtime_error {
 public:
  Interrupted() : std::runtime_error("interrupted") {}
};

}  // namespace warpfold
