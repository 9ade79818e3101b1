#pragma once

#include <memory>
#include <new>
#include <utility>

#include "devices/admitted.hpp"
#include "devices/driver/memory.hpp"

// The Module of CUDA and HIP: a loaded binary that runs on its device's stream.
namespace warpfold {

// `Context::time` has the contract of Stream::time, and may use a graph.
template <typename Context>
class StreamModule final : public Module {
 public:
  using Scope = typename Context::Scope;

  StreamModule(Stream<Context>& stream, const Binary& binary) : stream_(stream) {
    const Scope scope(stream_.context());
    code_ = load_code(stream_.driver(), stream_.context().device, binary);
  }
  StreamModule(const StreamModule&) = delete;
  StreamModule& operator=(const StreamModule&) = delete;
  ~StreamModule() override {
    const Scope scope(stream_.context(), std::nothrow);
    code_.reset();
  }

  void run(std::span<const Dispatch> launches) override {
    const Scope scope(stream_.context());
    const Admitted admitted(*code_, launches, StreamBuffer<Context>::address);
    stream_.finish([&] { admitted.start(stream_.handle()); });
  }

  std::vector<double> time(std::span<const Dispatch> launches, int samples) override {
    const Scope scope(stream_.context());
    const Admitted admitted(*code_, launches, StreamBuffer<Context>::address);
    return Context::time(stream_, samples, [&] { admitted.start(stream_.handle()); });
  }

  double time_once(std::span<const Dispatch> launches) override {
    const Scope scope(stream_.context());
    const Admitted admitted(*code_, launches, StreamBuffer<Context>::address);
    return stream_.time_once([&] { admitted.start(stream_.handle()); });
  }

  Resources resources(const std::string& kernel) override {
    const Scope scope(stream_.context());
    return code_->resources(kernel);
  }

 private:
  Stream<Context>& stream_;
  std::unique_ptr<Code> code_;
};

}  // namespace warpfold
