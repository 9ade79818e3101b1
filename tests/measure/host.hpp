#pragma once

#include <array>
#include <functional>
#include <numeric>
#include <utility>
#include <vector>

#include "measure/checker.hpp"

// Kernels written as host functions, and a device for them whose clock is made up.
namespace warpfold::testing {

// Elements of a tensor on a device, by their offset from its origin.
struct View {
  Pointer origin;
  DType dtype = DType::f32;

  double get(std::int64_t offset) const {
    std::array<std::byte, 8> bytes{};
    origin.buffer->read(place(offset), std::span(bytes).first(size_of(dtype)));
    return read_element<double>(dtype, bytes.data());
  }
  void set(std::int64_t offset, double value) const {
    std::array<std::byte, 8> bytes{};
    write_element(dtype, bytes.data(), value);
    origin.buffer->write(place(offset), std::span(bytes).first(size_of(dtype)));
  }
  std::size_t place(std::int64_t offset) const { return origin.offset + offset * size_of(dtype); }
};

inline View view(const Dispatch& launch, int argument, DType dtype = DType::f32) {
  return {std::get<Pointer>(launch.arguments[argument]), dtype};
}

using HostKernel = std::function<void(const Dispatch&)>;

class HostModule final : public Module {
 public:
  explicit HostModule(HostKernel kernel, double launch_us = 1)
      : kernel_(std::move(kernel)), launch_us_(launch_us) {}

  void run(std::span<const Dispatch> launches) override {
    for (const Dispatch& launch : launches) kernel_(launch);
  }
  std::vector<double> time(std::span<const Dispatch> launches, int samples) override {
    run(launches);
    return std::vector(samples, launch_us_ * static_cast<double>(launches.size()));
  }
  Resources resources(const std::string& /*kernel*/) override { return {.registers = 40}; }

 private:
  HostKernel kernel_;
  double launch_us_;
};

class HostDevice final : public Device {
 public:
  static constexpr double kCopyBytesPerUs = 1000;

  const DeviceInfo& info() const override { return figures; }
  std::unique_ptr<Buffer> allocate(std::size_t bytes) override { return cpu_->allocate(bytes); }
  std::unique_ptr<Module> load(const Binary& binary) override { return loader(binary); }
  std::vector<double> time_copies(std::span<const Copy> copies, int samples) override {
    double bytes = 0;
    for (const Copy& copy : copies) bytes += static_cast<double>(copy.bytes);
    return std::vector(samples, bytes / kCopyBytesPerUs);
  }

  DeviceInfo figures{.model = "made up", .cache_bytes = 1 << 16};
  std::function<std::unique_ptr<Module>(const Binary&)> loader;

 private:
  std::unique_ptr<Device> cpu_ = open_device(Api::cpu);
};

inline Problem problem_of(const Operator& op, const Layout& x) {
  return warpfold::bind(op.signature, {.layouts = {{"x", x}}, .dtype = x.dtype});
}

// One launch that takes the tensors, then 64 bytes of scratch.
inline Plan plan_for(const Problem& problem) {
  Plan plan{.scratch = {{.multiplier = 64}}, .launches = {{"kernel"}}};
  for (int t = 0; t < std::ssize(problem.tensors); ++t) {
    plan.parameters.push_back({Parameter::Kind::tensor, t});
    plan.guard.tensors.push_back({.dtype = problem.tensors[t].layout.dtype});
  }
  plan.parameters.push_back({Parameter::Kind::scratch});
  for (const Dim& dim : problem.dims) plan.guard.sizes.push_back({dim.index, dim.size, dim.size});
  plan.guard.most_elements = kMaxElements;
  return plan;
}

using RowFunction = std::function<double(const std::vector<double>&)>;

inline double sum_of(const std::vector<double>& row) {
  return std::accumulate(row.begin(), row.end(), 0.0);
}

// y[m] = of(x[m, :]), for a problem whose first tensor has two axes.
inline HostKernel reduce_rows(const Problem& problem, RowFunction of) {
  return [x = problem.tensors[0].layout, y = problem.tensors[1].layout,
          of = std::move(of)](const Dispatch& launch) {
    for (std::int64_t m = 0; m < x.shape[0]; ++m) {
      std::vector<double> row;
      for (std::int64_t n = 0; n < x.shape[1]; ++n) {
        row.push_back(view(launch, 0, x.dtype).get(m * x.strides[0] + n * x.strides[1]));
      }
      view(launch, 1, y.dtype).set(m * y.strides[0], of(row));
    }
  };
}

}  // namespace warpfold::testing
