#pragma once

#include <functional>
#include <optional>
#include <string>

#include "base/json.hpp"
#include "base/process.hpp"

// Remote procedure calls to a child process, with JSON values as requests and replies. The
// compilers and the worker run this way, so that their crashes and hangs do not end a tuning run.
namespace warpfold {

// The process ended without an answer. Its request may be to blame, or a signal from outside.
class ServerDied : public ProcessFailure {
 public:
  explicit ServerDied(const std::string& message) : ProcessFailure(message, false) {}
};

// Calls again if the child died, since a signal from outside may have killed it. The second call
// starts a new process, and a second death is passed on.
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

  // Starts the child if it is not running, and returns its reply to the setup. A failure to start
  // is no request's fault, so it is never a ProcessFailure: the child's InputError is rethrown, and
  // any other failure is NoResult.
  const Json& start(Seconds timeout = std::chrono::hours(1));
  void stop() { process_.reset(); }

  // A number that changes with each restart of the child. It is 0 if none is running.
  int generation() const { return process_ ? starts_ : 0; }

  // Throws ProcessFailure, whose message is a whole sentence, if the child crashed, hung or threw.
  // The child's InputError is rethrown as it is.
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

// The child's main loop. `set_up` handles the first request, and `answer` the rest.
using Handler = std::function<Json(const Json&)>;
[[noreturn]] void serve(const Handler& set_up, const Handler& answer);

}  // namespace warpfold
