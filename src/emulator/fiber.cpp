#include "emulator/fiber.hpp"

#include <cstdlib>
#include <optional>
#include <utility>

#include "base/numbers.hpp"
#include "emulator/mapping.hpp"

// The address sanitizer must be told of each change of stack. These are null without it.
extern "C" {
[[gnu::weak]] void __sanitizer_start_switch_fiber(void** saved, const void* stack,
                                                  std::size_t size);
[[gnu::weak]] void __sanitizer_finish_switch_fiber(void* saved, const void** old_stack,
                                                   std::size_t* old_size);
[[gnu::weak]] void __asan_unpoison_memory_region(const volatile void* start, std::size_t size);
}

// A function that never returns would leave an entry on the thread sanitizer's call stack.
#define WARPFOLD_UNINSTRUMENTED __attribute__((disable_sanitizer_instrumentation))

namespace warpfold::emulator {
namespace {

using boost::context::detail::jump_fcontext;
using boost::context::detail::make_fcontext;
using boost::context::detail::transfer_t;

// Enough stack to format and throw a fault. The 17 extra cache lines stagger the tops of the
// stacks, which are their only hot part, across the cache's sets.
constexpr std::int64_t kHostBytes = 128 * 1024 + 17 * 64;
constexpr std::int64_t kFrameStep = 64 * 1024;

// The stacks are kept between launches, since faulting their pages in again costs more than a small
// launch. They have no guard pages: one per stack would exceed Linux's limit on mappings, and the
// caller knows its frame size.
std::byte* reserve_stacks(std::size_t bytes) {
  thread_local std::optional<Mapping> stacks;
  if (!stacks || stacks->size() < bytes) stacks.emplace(bytes);
  return stacks->data();
}

WARPFOLD_UNINSTRUMENTED void leaving(void** saved, const void* stack, std::size_t size) {
  if (__sanitizer_start_switch_fiber) __sanitizer_start_switch_fiber(saved, stack, size);
}

WARPFOLD_UNINSTRUMENTED void arrived(void* saved, const void** old_stack, std::size_t* old_size) {
  if (__sanitizer_finish_switch_fiber) __sanitizer_finish_switch_fiber(saved, old_stack, old_size);
}

}  // namespace

Fibers::Fibers(int count, std::size_t frame_bytes, std::function<void()> body)
    : body_(std::move(body)),
      stack_bytes_(kHostBytes + round_up(static_cast<std::int64_t>(frame_bytes), kFrameStep)),
      fibers_(count) {
  std::byte* stacks = reserve_stacks(count * stack_bytes_);
  for (int i = count - 1; i >= 0; --i) free_stacks_.push_back(stacks + i * stack_bytes_);
}

Fibers::~Fibers() {
  if (!__asan_unpoison_memory_region) return;
  for (const Fiber& fiber : fibers_) {
    if (fiber.context) __asan_unpoison_memory_region(fiber.stack, stack_bytes_);
  }
}

bool Fibers::resume(int index) {
  Fiber& fiber = fibers_[index];
  if (!fiber.context) {
    fiber.stack = free_stacks_.back();
    free_stacks_.pop_back();
    fiber.context = make_fcontext(fiber.stack + stack_bytes_, stack_bytes_, start);
  }
  void* saved = nullptr;
  leaving(&saved, fiber.stack, stack_bytes_);
  const transfer_t back = jump_fcontext(fiber.context, this);
  arrived(saved, nullptr, nullptr);
  const bool ended = back.data == nullptr;
  fiber.context = ended ? nullptr : back.fctx;
  if (ended) free_stacks_.push_back(fiber.stack);
  return ended;
}

void Fibers::yield() {
  void* saved = nullptr;
  leaving(&saved, host_stack_, host_stack_bytes_);
  host_ = jump_fcontext(host_, this).fctx;
  arrived(saved, nullptr, nullptr);
}

WARPFOLD_UNINSTRUMENTED void Fibers::quit() {
  leaving(nullptr, host_stack_, host_stack_bytes_);
  jump_fcontext(host_, nullptr);
  std::abort();
}

WARPFOLD_UNINSTRUMENTED void Fibers::start(transfer_t from) {
  auto& self = *static_cast<Fibers*>(from.data);
  arrived(nullptr, &self.host_stack_, &self.host_stack_bytes_);
  self.host_ = from.fctx;
  self.body_();
  self.quit();
}

}  // namespace warpfold::emulator
