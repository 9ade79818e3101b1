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

// Unlike its path, this stays the same program if the file is rebuilt during a long run.
inline constexpr const char* kOwnProgram = "/proc/self/exe";

// How to start a process.
struct Launcher {
  std::vector<std::string> command;         // A program's path, then its arguments.
  const std::atomic<bool>* stop = nullptr;  // Once it is set, every wait throws Interrupted.
  // The lock of this name, if there is one, is held during each request to the child.
  std::string device;
  std::string label;  // The device, for people: "GPU 2".
  std::function<void()> on_long_wait;
};

// The process died or hung. The message continues a sentence about it: "was killed by SIGSEGV".
class ProcessFailure : public std::runtime_error {
 public:
  ProcessFailure(const std::string& message, bool timed_out)
      : std::runtime_error(message), timed_out_(timed_out) {}
  bool timed_out() const { return timed_out_; }

 private:
  bool timed_out_;
};

// The process, and any that it starts, ends when this object does, or when its parent dies.
class Process {
 public:
  explicit Process(const Launcher& launcher);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  // The request is not empty. After it throws, the process is of no more use.
  std::string call(std::string_view request, Seconds timeout);

 private:
  int end();

  const std::atomic<bool>* stop_;
  pid_t pid_ = 0;
  int socket_ = -1;
  bool idle_ = true;
};

// The child's side. It answers requests until the parent goes.
[[noreturn]] void answer_requests(const std::function<std::string(std::string_view)>& answer);

}  // namespace warpfold
