#include "base/rpc.hpp"

#include <utility>

#include "base/device_lock.hpp"
#include "base/error.hpp"

namespace warpfold {
namespace {

std::string encode(const Json& message) {
  std::string bytes;
  Json::to_cbor(message, bytes);
  return bytes;
}

}  // namespace

RpcClient::RpcClient(std::string role, Launcher launcher, Json setup)
    : role_(std::move(role)), launcher_(std::move(launcher)), setup_(std::move(setup)) {}

const Json& RpcClient::start(Seconds timeout) {
  if (process_) return ready_;
  try {
    ready_ = retry_if_died([&] {
      process_.emplace(launcher_);
      ++starts_;
      return exchange(setup_, timeout);
    });
  } catch (const ProcessFailure& failure) {
    fail<NoResult>("cannot start {}: {}", role_, failure.what());
  }
  return ready_;
}

Json RpcClient::call(const Json& request, Seconds timeout) {
  start();
  return exchange(request, timeout);
}

Json RpcClient::exchange(const Json& request, Seconds timeout) {
  // Locked here, so that the wait does not count towards the timeout, and a hung process is killed
  // before the next one gets the device.
  const DeviceLock lock(launcher_);
  Json reply;
  try {
    reply = Json::from_cbor(process_->call(encode(request), timeout), true, false);
  } catch (const ProcessFailure& failure) {
    process_.reset();
    const std::string message = fmt::format("{} {}", role_, failure.what());
    if (failure.timed_out()) throw ProcessFailure(message, true);
    throw ServerDied(message);
  } catch (...) {
    process_.reset();
    throw;
  }
  if (reply.contains("answer")) return std::move(reply["answer"]);
  // Whatever threw may have left the process, or its device, in any state.
  process_.reset();
  if (reply.contains("input_error")) throw InputError(reply["input_error"].get<std::string>());
  throw ProcessFailure(
      reply.contains("error") ? reply["error"].get<std::string>() : role_ + " sent a broken reply",
      false);
}

void serve(const Handler& set_up, const Handler& answer) {
  const Handler* handler = &set_up;
  answer_requests([&](std::string_view request) {
    Json reply;
    try {
      reply["answer"] = (*std::exchange(handler, &answer))(Json::from_cbor(request));
    } catch (const InputError& error) {
      reply["input_error"] = error.what();
    } catch (const std::exception& error) {
      reply["error"] = error.what();
    }
    return encode(reply);
  });
}

}  // namespace warpfold
