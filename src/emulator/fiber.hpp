#pragma once

#include <boost/context/detail/fcontext.hpp>
#include <cstddef>
#include <functional>
#include <vector>

// The stackful coroutines on which emulated GPU threads run, so that a thread can be suspended at a
// barrier or a shuffle.
namespace warpfold::emulator {

// Numbered fibers that all run one function. A fiber holds a stack only while it is in progress, so
// threads that never wait reuse a single stack. A host thread may have only one Fibers at a time.
//
// This uses Boost.Context's raw context switch, because boost::context::fiber unwinds a fiber that
// is destroyed unfinished, and compiled kernels have no unwind tables.
class Fibers {
 public:
  // `body` must not throw. `frame_bytes` is the stack that it needs, on top of the emulator's own.
  Fibers(int count, std::size_t frame_bytes, std::function<void()> body);
  Fibers(const Fibers&) = delete;
  Fibers& operator=(const Fibers&) = delete;
  ~Fibers();

  // Runs a fiber until it yields or ends, and returns whether it ended. Resuming a fiber that has
  // ended restarts it.
  bool resume(int fiber);

  // Called from inside a fiber. `quit` ends it at once, without running destructors.
  void yield();
  [[noreturn]] void quit();

 private:
  using Context = boost::context::detail::fcontext_t;

  struct Fiber {
    Context context = nullptr;
    std::byte* stack = nullptr;
  };

  static void start(boost::context::detail::transfer_t from);

  std::function<void()> body_;
  std::size_t stack_bytes_;
  std::vector<Fiber> fibers_;
  std::vector<std::byte*> free_stacks_;
  Context host_ = nullptr;
  const void* host_stack_ = nullptr;  // For the address sanitizer.
  std::size_t host_stack_bytes_ = 0;
};

}  // namespace warpfold::emulator
