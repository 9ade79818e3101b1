#pragma once

#include <sys/types.h>

#include <atomic>
#include <chrono>
#include <functional>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "base/interrupted.hpp"

// Child processes that answer requests, for work that may crash or hang.
namespace warpfold {

using Seconds = std::chrono::duration<double>;
using Deadline = std::chrono::time_point<std::chrono::steady_clock, Seconds>;

// Unlike the program's own path, this names the same binary even if it is rebuilt during a long
// run.
inline constexpr const char* kOwnProgram = "/proc/self/exe";

// How to start a process.
struct Launcher {
  std::vector<std::string> command;         // A program's path, then its arguments.
  const std::atomic<bool>* stop = nullptr;  // Once it is set, every wait throws Interrupted.
  // If not empty, the DeviceLock of this name is held during each request to the child.
  std::string device;
  std::string label;                   // The device, for people: "GPU 2".
  std::function<void()> on_long_wait;  // Called if that lock takes several seconds to get.
  const std::atomic<Deadline>* cutoff = nullptr;  // After it, every wait throws OutOfTime.
};

// A request was abandoned to keep a time budget. It says nothing about the request.
class OutOfTime : public std::runtime_error {
 public:
  OutOfTime() : std::runtime_error("out of time") {}
};

// Throws OutOfTime if there is a cutoff, and it has passed.
void check_cutoff(const std::atomic<Deadline>* cutoff);

// The process died or hung. The message continues a sentence about it: "was killed by SIGSEGV".
class ProcessFailure : public std::runtime_error {
 public:
  ProcessFailure(const std::string& message, bool timed_out)
      : std::runtime_error(message), timed_out_(timed_out) {}
  bool timed_out() const { return timed_out_; }

 private:
  bool timed_out_;
};

// A child process. It ends, with any that it starts, when this object is destroyed or the parent
// dies.
class Process {
 public:
  explicit Process(const Launcher& launcher);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  // Sends a request, which must not be empty, and returns the reply. After it throws, the process
  // cannot be used again.
  std::string call(std::string_view request, Seconds timeout);

 private:
  int end();

  const std::atomic<bool>* stop_;
  const std::atomic<Deadline>* cutoff_;
  pid_t pid_ = 0;
  int socket_ = -1;
  bool idle_ = true;
};

// The child's main loop. It answers requests until the parent closes the socket or asks it to exit.
[[noreturn]] void answer_requests(const std::function<std::string(std::string_view)>& answer);

}  // namespace warpfold
