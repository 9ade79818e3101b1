#include "devices/cuda/context.hpp"

#include "base/error.hpp"
#include "devices/checks.hpp"
#include "devices/driver/graph.hpp"

namespace warpfold::cuda {

int device_at(const Driver& driver, int ordinal) {
  check_ordinal(ordinal, driver.count_devices(), "CUDA");
  return query(driver.device_get, ordinal);
}

Context::Context(int ordinal) : device(device_at(driver, ordinal)) {
  if (const int code = driver.context_retain.unchecked(&handle_, device); code != 0) {
    fail("{}; see in nvidia-smi whether another process holds the GPU or its memory",
         driver.error(fmt::format("opening CUDA device {}", ordinal), code).what());
  }
}

Context::~Context() { driver.context_release.unchecked(device); }

void Context::hold(StreamHandle stream, Gate& gate) const {
  driver.launch_on_host(stream, [](void* data) { static_cast<Gate*>(data)->wait(); }, &gate);
}

Context::Scope::Scope(const Context& context) : driver_(context.driver) {
  driver_.context_push(context.handle_);
}

Context::Scope::Scope(const Context& context, std::nothrow_t /*for destructors*/) noexcept
    : driver_(context.driver), pushed_(driver_.context_push.unchecked(context.handle_) == 0) {}

Context::Scope::~Scope() {
  ContextHandle popped = nullptr;
  if (pushed_) driver_.context_pop.unchecked(&popped);
}

std::vector<double> Context::time(Stream<Context>& stream, int samples,
                                  const std::function<void()>& enqueue) {
  return time_graph(stream, samples, enqueue);
}

}  // namespace warpfold::cuda
