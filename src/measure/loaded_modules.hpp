#pragma once

#include <algorithm>
#include <memory>

#include "devices/device.hpp"

namespace warpfold {

// Keeps the first and the fastest candidates loaded for the final, since an OpenCL driver compiles
// a binary each time that it loads one.
class LoadedModules {
 public:
  std::shared_ptr<Module> load(Device& device, const Binary& binary) const {
    const auto found = std::ranges::find(kept_, binary.bytes, &Kept::bytes);
    return found != kept_.end() ? found->module : device.load(binary);
  }

  void offer(const Binary& binary, std::shared_ptr<Module> module, double time_us) {
    constexpr std::size_t kMostKept = 10;
    if (binary.format != BinaryFormat::opencl_source) return;
    kept_.push_back({binary.bytes, std::move(module), kept_.empty() ? 0 : time_us});
    if (kept_.size() > kMostKept) kept_.erase(std::ranges::max_element(kept_, {}, &Kept::time_us));
  }

 private:
  struct Kept {
    std::string bytes;
    std::shared_ptr<Module> module;
    double time_us = 0;
  };

  std::vector<Kept> kept_;
};

}  // namespace warpfold
