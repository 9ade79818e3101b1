#pragma once

#include <map>
#include <mutex>
#include <set>

#include "devices/checks.hpp"
#include "devices/code.hpp"
#include "devices/opencl/queue.hpp"

// An OpenCL program that is built for one device of a context. Both tuning and the runtime launch
// through it.
namespace warpfold::opencl {

// A generated kernel takes each pointer as two parameters, the buffer and a `long` offset in bytes.
// Dynamic shared memory, if the launch has any, is one more: a `local` pointer at the end.
class OpenclCode final : public Code {
 public:
  OpenclCode(const Driver& driver, Context context, DeviceId device, const DeviceInfo& info,
             const Binary& binary);

  void* admit(const Dispatch& launch) override;
  void start(const Dispatch& launch, void* kernel, const RawArguments& arguments,
             const LaunchQueue& queue) const override;
  Resources resources(const std::string& name) override;

  // The two halves of `start`. They are not thread-safe, since a kernel holds its arguments.
  void bind(const Dispatch& launch, void* kernel, const RawArguments& arguments) const;
  void enqueue(const Dispatch& launch, void* kernel, Queue queue, Event* event) const;

 private:
  struct LoadedKernel {
    Owned<Kernel> handle;
    unsigned parameters = 0;
    LaunchLimits limits;
  };
  LoadedKernel& find(const std::string& name);

  const Driver& driver_;
  DeviceId device_;
  DeviceInfo info_;
  bool shuffles_;
  int address_bits_;
  Owned<Program> program_;
  std::map<std::string, LoadedKernel> kernels_;
  std::set<std::string> wide_enough_;  // The kernels that have passed check_sub_groups.
  mutable std::mutex starting_;
};

}  // namespace warpfold::opencl
