#pragma once

#include <mutex>
#include <string>
#include <vector>

#include "kernels/compiler_pool.hpp"
#include "log/log.hpp"

namespace warpfold {

// A few schedules of one problem that have been right, to tell a bad candidate from a broken
// machine: the first, the fastest and the latest. Any thread may use it.
class Canaries {
 public:
  void add(const Config& config, const Trial& trial);  // One that has no time is ignored.
  void drop(const std::string& code);
  bool empty() const;

  // Throws DeviceLost if there are some, and none compiles any more.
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
