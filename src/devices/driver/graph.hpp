#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "devices/driver/stream.hpp"

// Times launches by capturing them in a CUDA or HIP graph, which removes the host's launch
// overhead.
namespace warpfold {

template <typename Opaque, typename Destroy>
auto own_handle(Opaque* handle, const Destroy& destroy) {
  const auto deleter = [&destroy](Opaque* owned) { destroy.unchecked(owned); };
  return std::unique_ptr<Opaque, decltype(deleter)>(handle, deleter);
}

template <typename Context>
auto capture_graph(Stream<Context>& stream, const std::function<void()>& enqueue) {
  const auto& driver = stream.driver();
  typename Context::Graph graph = nullptr;
  // Thread-local, so that other threads of the process may go on using the driver.
  driver.capture_begin(stream.handle(), Context::CaptureMode::thread_local_mode);
  try {
    enqueue();
  } catch (...) {
    // A stream that is left capturing refuses all further work.
    if (driver.capture_end.unchecked(stream.handle(), &graph) == 0 && graph != nullptr) {
      driver.graph_destroy.unchecked(graph);
    }
    throw;
  }
  driver.capture_end(stream.handle(), &graph);
  return own_handle(graph, driver.graph_destroy);
}

// As Stream::time, but each pass replays a graph of what `enqueue` queues.
template <typename Context>
std::vector<double> time_graph(Stream<Context>& stream, int samples,
                               const std::function<void()>& enqueue) {
  const auto& driver = stream.driver();
  const auto graph = capture_graph(stream, enqueue);
  typename Context::GraphExec handle = nullptr;
  driver.graph_instantiate(&handle, graph.get(), 0);
  const auto executable = own_handle(handle, driver.graph_exec_destroy);
  if constexpr (requires { driver.graph_upload; }) {
    // Otherwise the first launch would upload it, while the gate blocks the stream.
    stream.finish([&] { driver.graph_upload(handle, stream.handle()); });
  }
  return stream.time(samples, [&] { driver.graph_launch(handle, stream.handle()); });
}

}  // namespace warpfold
