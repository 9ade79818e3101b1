#pragma once

#include <mutex>
#include <string>
#include <vector>

#include "kernels/compiler_pool.hpp"
#include "log/log.hpp"

// Canaries are schedules that have already passed the check. They are run again after a failure, to
// tell a bad candidate from a broken device or compiler.
namespace warpfold {

// Keeps up to three canaries of one problem: the first, the latest, and the fastest of the others.
// Thread-safe.
class Canaries {
 public:
  void add(const Config& config, const Trial& trial);  // Ignores a trial that has no time.
  void drop(const std::string& code);
  bool empty() const;

  // Throws DeviceLost if there are canaries but none of them compiles any more.
  std::vector<Candidate> compile(CompilerPool& compilers, const KernelSpace& space) const;

 private:
  struct Known {
    Config config;
    std::string code;
    double time_us = 0;
  };

  mutable std::mutex mutex_;
  std::vector<Known> known_;
};

}  // namespace warpfold
