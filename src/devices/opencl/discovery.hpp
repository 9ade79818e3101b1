#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "devices/opencl/driver.hpp"

// Finds OpenCL devices, and queries what they and their kernels support.
namespace warpfold::opencl {

// Calls a clGet*Info function, supplying its last three arguments, and returns the value.
template <typename Value, typename Query, typename... Args>
Value ask(const Query& query, Args... args) {
  Value value{};
  query(args..., sizeof value, &value, nullptr);  // NOLINT(bugprone-sizeof-expression): handles.
  return value;
}

template <typename Item, typename Query, typename... Args>
std::vector<Item> ask_list(const Query& query, Args... args) {
  std::size_t bytes = 0;
  query(args..., 0, nullptr, &bytes);
  std::vector<Item> items(bytes / sizeof(Item));
  if (bytes > 0) query(args..., bytes, items.data(), nullptr);
  return items;
}

template <typename Query, typename... Args>
std::string ask_text(const Query& query, Args... args) {
  std::vector<char> text = ask_list<char>(query, args...);
  text.push_back('\0');
  return text.data();
}

// The devices of all platforms, GPUs first. Throws an InputError if there is none.
std::vector<DeviceId> find_devices(const Driver& driver);

DeviceInfo describe(const Driver& driver, DeviceId device, int ordinal);

// The kernel's largest work-group size.
std::size_t max_threads_of(const Driver& driver, DeviceId device, Kernel kernel);

// For a kernel that shuffles: throws a DeviceError if its sub-groups are smaller than the warp that
// `describe` reported, as they may be on the smallest Adrenos.
void check_sub_groups(const Driver& driver, DeviceId device, Kernel kernel, const Dispatch& launch);

bool uses_sub_groups(std::string_view source);

// `version` is the device's, in the form "OpenCL 3.0 ...".
std::string build_options(std::string_view source, std::string_view version, Flags f32_config);

}  // namespace warpfold::opencl
