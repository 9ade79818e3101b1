#pragma once

#include <functional>
#include <optional>
#include <string>

#include "base/json.hpp"
#include "base/process.hpp"

namespace warpfold {

// The process ended without an answer. Its request may be to blame, or a signal from outside.
class ServerDied : public ProcessFailure {
 public:
  explicit ServerDied(const std::string& message) : ProcessFailure(message, false) {}
};

// A death counts only if it repeats, in the new process that the second call starts.
auto retry_if_died(const auto& call) {
  try {
    return call();
  } catch (const ServerDied&) {
    return call();
  }
}

// Calls a child process, which is set up once and then answers requests in CBOR. The child starts
// when first needed, and again after each failure.
class RpcClient {
 public:
  // `role` names it in messages: "the compiler".
  RpcClient(std::string role, Launcher launcher, Json setup);

  // Gives the answer to the setup. A child that cannot start is no request's fault, so this never
  // throws ProcessFailure: an InputError there is one here too, and all else is NoResult.
  const Json& start(Seconds timeout = std::chrono::hours(1));
  void stop() { process_.reset(); }

  // Tells the running process from earlier ones. It is 0 if none is running.
  int generation() const { return process_ ? starts_ : 0; }

  // Throws ProcessFailure, as a whole sentence, if this request crashed or hung the child or
  // threw there. An InputError passes through.
  Json call(const Json& request, Seconds timeout);

 private:
  Json exchange(const Json& request, Seconds timeout);

  std::string role_;
  Launcher launcher_;
  Json setup_;
  Json ready_;
  int starts_ = 0;
  std::optional<Process> process_;
};

// The child's side. The first request is the setup.
using Handler = std::function<Json(const Json&)>;
[[noreturn]] void serve(const Handler& set_up, const Handler& answer);

}  // namespace warpfold
