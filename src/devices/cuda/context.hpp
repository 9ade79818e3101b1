#pragma once

#include <functional>
#include <new>
#include <vector>

#include "devices/cuda/driver.hpp"
#include "devices/driver/stream.hpp"

// The CUDA-specific part of a device: the `Context` that the templates in devices/driver take.
namespace warpfold::cuda {

// The driver's handle for an ordinal. Throws an InputError if there is no such device.
int device_at(const Driver& driver, int ordinal);

// A device's primary context: the one that the CUDA runtime, and so PyTorch, uses too.
class Context {
 public:
  using Address = cuda::Address;
  using StreamHandle = cuda::StreamHandle;
  using Event = cuda::Event;
  using Graph = cuda::Graph;
  using GraphExec = cuda::GraphExec;
  using CaptureMode = cuda::CaptureMode;
  static constexpr unsigned kStreamNonBlocking = cuda::kStreamNonBlocking;
  static constexpr bool kQueuesSlowly = false;

  // Makes the context current on this thread, and afterwards restores whichever was.
  class Scope {
   public:
    explicit Scope(const Context& context);
    Scope(const Context& context, std::nothrow_t /*for destructors*/) noexcept;
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    const Driver& driver_;
    bool pushed_ = true;
  };

  explicit Context(int ordinal);
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context();

  // Queues a host callback that blocks the stream until the gate opens.
  void hold(StreamHandle stream, Gate& gate) const;

  // As time_graph.
  static std::vector<double> time(Stream<Context>& stream, int samples,
                                  const std::function<void()>& enqueue);

  const Driver driver;
  const int device;

 private:
  ContextHandle handle_ = nullptr;
};

}  // namespace warpfold::cuda
