#include "devices/cpu/code.hpp"

#include <dlfcn.h>
#include <sys/stat.h>

#include <cerrno>
#include <limits>
#include <system_error>

#include "base/error.hpp"
#include "base/files.hpp"
#include "devices/checks.hpp"
#include "devices/threads.hpp"

namespace warpfold::cpu {
namespace {

// dlopen returns the library that it already has for a path, and a memory file's path recurs when
// its descriptor's number is reused. So the inode number, which is unique while the library is
// loaded, is encoded in the path with components that have no effect: "/." for a 1 bit and "//" for
// a 0.
std::string unique_path(const MemoryFile& file) {
  struct stat status{};
  if (stat(file.path().c_str(), &status) != 0) {
    throw std::system_error(errno, std::generic_category(), file.path());
  }
  std::string path;
  for (auto bits = status.st_ino; bits != 0; bits >>= 1) path += (bits & 1) != 0 ? "/." : "//";
  return path + file.path();
}

template <typename Work>
void share(const LaunchQueue& queue, std::int64_t count, Work&& work) {
  if (queue.parallel_for == nullptr) return for_ranges(count, work);
  const auto body = [](void* state, std::int64_t first, std::int64_t end) {
    (*static_cast<std::remove_reference_t<Work>*>(state))(first, end);
  };
  queue.parallel_for(queue.pool, count, body, &work);
}

class CpuCode final : public Code {
 public:
  explicit CpuCode(const Binary& binary) {
    const MemoryFile file(binary.bytes);
    const std::string path = unique_path(file);
    library_ = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (library_ == nullptr) {
      std::string_view cause = dlerror();
      if (cause.starts_with(path + ": ")) cause.remove_prefix(path.size() + 2);
      fail<DeviceError>("cannot load the shared object: {}", cause);
    }
  }
  CpuCode(const CpuCode&) = delete;
  CpuCode& operator=(const CpuCode&) = delete;
  ~CpuCode() override { dlclose(library_); }

  void* admit(const Dispatch& launch) override {
    void* kernel = dlsym(library_, launch.kernel.c_str());
    if (kernel == nullptr) fail<DeviceError>("the binary has no kernel '{}'", launch.kernel);
    // A kernel loops over its block's threads itself, and keeps shared arrays on its stack.
    check_launch(launch, {.blocks = std::numeric_limits<std::int64_t>::max(),
                          .threads = std::numeric_limits<int>::max(),
                          .shared_bytes = std::numeric_limits<int>::max()});
    return kernel;
  }

  void start(const Dispatch& launch, void* kernel, const RawArguments& arguments,
             const LaunchQueue& queue) const override {
    using Kernel = void(const std::uint64_t* slots, std::int64_t first, std::int64_t end);
    auto blocks = [&](std::int64_t first, std::int64_t end) {
      if (first < end) reinterpret_cast<Kernel*>(kernel)(arguments.slots.data(), first, end);
    };
    if (launch.sharing == Sharing::none || launch.blocks == 1) return blocks(0, launch.blocks);
    if (launch.sharing == Sharing::evenly) return share(queue, launch.blocks, blocks);
    OnDemand stealing(launch.blocks, blocks);
    share(queue, stealing.pieces(), stealing);
  }

 private:
  void* library_;
};

}  // namespace

std::unique_ptr<Code> load_code(const Binary& binary) {
  check_format(binary, {BinaryFormat::shared_object}, "the CPU");
  return std::make_unique<CpuCode>(binary);
}

}  // namespace warpfold::cpu
