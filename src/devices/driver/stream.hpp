#pragma once

#include <algorithm>
#include <cstddef>
#include <new>
#include <span>
#include <vector>

#include "devices/driver/gate.hpp"
#include "devices/threads.hpp"

// The single stream through which a CUDA or HIP device runs, times and transfers everything.
namespace warpfold {

// `Context` supplies what differs between the two APIs: a `driver` with the calls used below, the
// handle types, `hold` to block the stream on a Gate, and a `Scope` that makes the device current
// on the calling thread. Callers must hold a Scope.
template <typename Context>
class Stream {
 public:
  using Address = typename Context::Address;
  using Handle = typename Context::StreamHandle;
  using Scope = typename Context::Scope;

  explicit Stream(const Context& context) : context_(context) {
    const Scope scope(context_);
    // Non-blocking, so that it waits for nothing else in the process.
    driver().stream_create(&handle_, Context::kStreamNonBlocking);
  }
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  ~Stream() {
    const Scope scope(context_, std::nothrow);
    for (const auto event : events_) driver().event_destroy.unchecked(event);
    if (staging_ != nullptr) driver().host_free.unchecked(staging_);
    driver().stream_destroy.unchecked(handle_);
  }

  const Context& context() const { return context_; }
  const auto& driver() const { return context_.driver; }
  Handle handle() const { return handle_; }

  // Waits for what `enqueue` queues, even if it throws: the work may use memory about to be freed.
  template <typename Enqueue>
  void finish(const Enqueue& enqueue) {
    try {
      enqueue();
    } catch (...) {
      gate_.open();
      driver().stream_synchronize.unchecked(handle_);
      throw;
    }
    driver().stream_synchronize(handle_);
  }

  // Runs one pass to warm up, then times `samples` more. They are all queued behind one gate,
  // unless this API queues so slowly that the gate would time out; then each pass has its own.
  template <typename Enqueue>
  std::vector<double> time(int samples, const Enqueue& enqueue_pass) {
    std::vector<double> times(static_cast<std::size_t>(std::max(samples, 0)));
    if constexpr (Context::kQueuesSlowly) {
      finish(enqueue_pass);
      for (double& time : times) time_behind_gate({&time, 1}, [] {}, enqueue_pass);
    } else {
      time_behind_gate(times, enqueue_pass, enqueue_pass);
    }
    return times;
  }

  template <typename Enqueue>
  double time_once(const Enqueue& enqueue_pass) {
    double time = 0;
    time_behind_gate({&time, 1}, [] {}, enqueue_pass);
    return time;
  }

  void upload(Address to, std::span<const std::byte> bytes) {
    finish([&] {
      if (bytes.size() < kChunk)
        return driver().copy_to_device(to, bytes.data(), bytes.size(), handle_);
      for (std::size_t done = 0; done < bytes.size(); done += kChunk) {
        const std::size_t size = std::min(kChunk, bytes.size() - done);
        parallel_copy(staging(done), bytes.data() + done, size);
        driver().stream_synchronize(handle_);  // Frees the other half for the next chunk.
        driver().copy_to_device(to + done, staging(done), size, handle_);
      }
    });
  }

  void download(std::span<std::byte> bytes, Address from) {
    finish([&] {
      if (bytes.size() < kChunk) {
        return driver().copy_to_host(bytes.data(), from, bytes.size(), handle_);
      }
      const auto size_at = [&](std::size_t done) { return std::min(kChunk, bytes.size() - done); };
      driver().copy_to_host(staging(0), from, kChunk, handle_);
      for (std::size_t done = 0; done < bytes.size(); done += kChunk) {
        driver().stream_synchronize(handle_);
        if (const std::size_t next = done + kChunk; next < bytes.size()) {
          driver().copy_to_host(staging(next), from + next, size_at(next), handle_);
        }
        parallel_copy(bytes.data() + done, staging(done), size_at(done));
      }
    });
  }

 private:
  // A driver copies pageable memory on one thread, well below the speed of the bus. Large transfers
  // are double-buffered through pinned chunks instead: all threads copy one while the other is in
  // flight.
  static constexpr std::size_t kChunk = std::size_t{8} << 20;

  template <typename WarmUp, typename Enqueue>
  void time_behind_gate(std::span<double> times, const WarmUp& warm_up,
                        const Enqueue& enqueue_pass) {
    events_.reserve(times.size() + 1);
    while (events_.size() <= times.size()) {
      typename Context::Event event = nullptr;
      driver().event_create(&event, 0);
      events_.push_back(event);
    }
    finish([&] {
      gate_.close();
      context_.hold(handle_, gate_);
      warm_up();
      driver().event_record(events_[0], handle_);
      for (std::size_t i = 0; i < times.size(); ++i) {
        enqueue_pass();
        driver().event_record(events_[i + 1], handle_);
      }
      gate_.open();
    });
    for (std::size_t i = 0; i < times.size(); ++i) {
      float milliseconds = 0;
      driver().event_elapsed(&milliseconds, events_[i], events_[i + 1]);
      times[i] = 1e3 * milliseconds;
    }
  }

  std::byte* staging(std::size_t offset) {
    if (staging_ == nullptr) driver().host_allocate(&staging_, 2 * kChunk, 0);
    return static_cast<std::byte*>(staging_) + offset % (2 * kChunk);
  }

  const Context& context_;
  Handle handle_ = nullptr;
  std::vector<typename Context::Event> events_;
  void* staging_ = nullptr;
  Gate gate_;
};

}  // namespace warpfold
