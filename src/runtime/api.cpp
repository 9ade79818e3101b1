#include <warpfold/runtime.h>

#include <algorithm>
#include <array>
#include <cstdio>

#include "runtime/bundle.hpp"
#include "runtime/fork.hpp"

struct warpfold_bundle : warpfold::OpenBundle {
  using OpenBundle::OpenBundle;
};

namespace warpfold {
namespace {

static_assert(WARPFOLD_ALIGNMENT == kFullAlignment);

// A fixed buffer, not a string, so that recording a failure cannot itself fail.
thread_local std::array<char, 2048> last_error{};

warpfold_status failed(warpfold_status status, const std::exception& error) {
  std::snprintf(last_error.data(), last_error.size(), "%s", error.what());
  return status;
}

template <typename Body>
warpfold_status guarded(const Body& body) {
  try {
    body();
    return WARPFOLD_OK;
  } catch (const BundleError& error) {
    return failed(WARPFOLD_BAD_BUNDLE, error);
  } catch (const InputError& error) {
    return failed(WARPFOLD_BAD_ARGUMENT, error);
  } catch (const NoResult& error) {
    return failed(WARPFOLD_NO_KERNEL, error);
  } catch (const DeviceError& error) {
    return failed(WARPFOLD_DEVICE_ERROR, error);
  } catch (const std::exception& error) {
    return failed(WARPFOLD_INTERNAL_ERROR, error);
  }
}

template <typename Value>
Value& required(Value* pointer, const char* name) {
  if (pointer == nullptr) fail("{} is null", name);
  return *pointer;
}

std::span<const DLTensor* const> list_of(const DLTensor* const* tensors, std::size_t count) {
  return {&required(tensors, "tensors"), count};
}

// A caller built against a later header may pass a larger struct, as long as the new fields are 0.
template <typename Options>
const Options& or_defaults(const Options* options) {
  static constexpr Options kDefaults{};
  if (options == nullptr) return kDefaults;
  if (options->size < sizeof(Options)) {
    fail("the options' size is {}; set it to their sizeof, {}", options->size, sizeof(Options));
  }
  const std::span bytes(reinterpret_cast<const char*>(options), options->size);
  if (std::ranges::any_of(bytes.subspan(sizeof(Options)), std::identity())) {
    fail("the options use a field that this runtime lacks; use a newer libwarpfold_runtime");
  }
  return *options;
}

}  // namespace
}  // namespace warpfold

using warpfold::guarded;
using warpfold::list_of;
using warpfold::OpenBundle;
using warpfold::or_defaults;
using warpfold::Prepared;
using warpfold::required;

const char* warpfold_last_error() { return warpfold::last_error.data(); }

warpfold_status warpfold_open(const char* path, warpfold_bundle** bundle) {
  return guarded([&] {
    required(bundle, "bundle") = nullptr;
    const std::scoped_lock lock(warpfold::loading_mutex());
    *bundle = new warpfold_bundle(&required(path, "path"));
  });
}

void warpfold_close(warpfold_bundle* bundle) {
  const std::scoped_lock lock(warpfold::loading_mutex());
  delete bundle;
}

const warpfold_operator* warpfold_operator_at(const warpfold_bundle* bundle, size_t position) {
  if (bundle == nullptr || position >= bundle->operators().size()) return nullptr;
  return &bundle->operators()[position];
}

warpfold_status warpfold_find_operator(const warpfold_bundle* bundle, const char* name,
                                       const warpfold_operator** op) {
  return guarded([&] {
    required(op, "op") = nullptr;
    *op = &required(bundle, "bundle").find(&required(name, "name"));
  });
}

warpfold_status warpfold_prepare(const warpfold_operator* op, const DLTensor* const* tensors,
                                 size_t tensor_count, const warpfold_prepare_options* options,
                                 const warpfold_plan** plan) {
  return guarded([&] {
    required(plan, "plan") = nullptr;
    const auto& own = static_cast<const OpenBundle::Operator&>(required(op, "op"));
    *plan =
        own.bundle.prepare(own, {list_of(tensors, tensor_count), or_defaults(options)}).release();
  });
}

void warpfold_release(const warpfold_plan* plan) {
  const Prepared::Handle last(static_cast<const Prepared*>(plan));
}

int warpfold_may_alias(const warpfold_plan* plan, size_t output, size_t input) {
  return plan != nullptr && static_cast<const Prepared*>(plan)->may_alias(output, input) ? 1 : 0;
}

warpfold_status warpfold_launch(const warpfold_plan* plan, const DLTensor* const* tensors,
                                size_t tensor_count, const warpfold_launch_options* options) {
  return guarded([&] {
    static_cast<const Prepared&>(required(plan, "plan"))
        .launch(list_of(tensors, tensor_count), or_defaults(options));
  });
}
