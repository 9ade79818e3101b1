#include "devices/opencl/queue.hpp"

#include <algorithm>
#include <array>
#include <chrono>
#include <future>

#include "base/error.hpp"
#include "devices/checks.hpp"
#include "devices/driver/gate.hpp"
#include "devices/opencl/discovery.hpp"

namespace warpfold::opencl {
namespace {

// A pass may have thousands of launches, and OpenCL has no graph to queue them at once.
constexpr std::chrono::milliseconds kLongestHold{500};

DeviceId device_at(const Driver& driver, int ordinal) {
  const std::vector<DeviceId> devices = find_devices(driver);
  check_ordinal(ordinal, static_cast<int>(devices.size()), "OpenCL");
  return devices[ordinal];
}

}  // namespace

CommandQueue::CommandQueue(int ordinal) : device(device_at(driver, ordinal)) {
  const auto platform = ask<Platform>(driver.device_info, device, DeviceQuery::platform);
  const std::array<std::intptr_t, 3> properties = {kContextPlatform,
                                                   reinterpret_cast<std::intptr_t>(platform), 0};
  try {
    context_ = own(driver.create_context(properties.data(), 1, &device, nullptr, nullptr),
                   driver.release_context);
    queue_ = own(driver.create_queue(context(), device, kProfiling), driver.release_queue);
  } catch (const DeviceError& error) {
    fail("cannot open OpenCL device {}: {}; see whether clinfo can", ordinal, error.what());
  }
}

void CommandQueue::finish(const Enqueue& enqueue) {
  events_.clear();
  try {
    enqueue();
  } catch (...) {
    wait();  // If an earlier command has faulted, report that instead.
    throw;
  }
  wait();
}

void CommandQueue::wait() const {
  std::vector<Event> events;
  for (const Owned<Event>& event : events_) events.push_back(event.get());
  // Some drivers report a failed command only from clFinish, and others only through its event.
  int code = driver.finish.unchecked(handle());
  if (code == 0 && !events.empty()) code = driver.wait.unchecked(events.size(), events.data());
  // The context's state is undefined after a failed command, so the error is sticky.
  if (code != 0)
    throw DeviceError(driver.error("running on the device", code).what(), /*sticky=*/true);
}

bool CommandQueue::enqueue_behind_gate(const Enqueue& enqueue) {
  const Owned<Event> release = own(driver.create_user_event(context()), driver.release_event);
  Gate gate;
  gate.close();
  std::future<bool> held = std::async(std::launch::async, [&] {
    const bool opened = gate.wait(kLongestHold);
    driver.set_user_event(release.get(), kComplete);
    return opened;
  });
  try {
    const Event event = release.get();
    driver.barrier(handle(), 1, &event, nullptr);
    enqueue();
  } catch (...) {
    gate.open();
    throw;
  }
  gate.open();
  return held.get();
}

std::vector<double> CommandQueue::time(int samples, const Enqueue& enqueue_pass) {
  std::vector<double> times(static_cast<std::size_t>(std::max(samples, 0)));
  finish(enqueue_pass);
  // If the gate times out once, it would for every sample, so stop using it.
  bool can_hold = true;
  for (double& time : times) {
    finish([&] {
      if (can_hold) {
        can_hold = enqueue_behind_gate(enqueue_pass);
      } else {
        enqueue_pass();
      }
    });
    time = elapsed_us();
  }
  return times;
}

double CommandQueue::time_once(const Enqueue& enqueue_pass) {
  finish([&] { enqueue_behind_gate(enqueue_pass); });
  return elapsed_us();
}

double CommandQueue::elapsed_us() const {
  if (events_.empty()) return 0;
  const auto start = ask<std::uint64_t>(driver.profile, events_.front().get(), ProfileQuery::start);
  const auto end = ask<std::uint64_t>(driver.profile, events_.back().get(), ProfileQuery::end);
  return static_cast<double>(end - start) / 1e3;
}

}  // namespace warpfold::opencl
