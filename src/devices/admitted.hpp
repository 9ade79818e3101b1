#pragma once

#include <span>
#include <type_traits>
#include <vector>

#include "devices/code.hpp"

// Checks a sequence of launches and resolves their arguments in advance, so that timing or graph
// capture covers only the launches themselves.
namespace warpfold {

// It points into `launches`, which must outlive it.
class Admitted {
 public:
  // `address(pointer, 0)` must return the device address of a Pointer that has a buffer.
  template <typename Address>
  Admitted(Code& code, std::span<const Dispatch> launches, const Address& address) : code_(code) {
    steps_.reserve(launches.size());
    for (const Dispatch& launch : launches) {
      Step& step = steps_.emplace_back(Step{&launch, code.admit(launch)});
      const auto add = [&]<typename Value>(const Value& value) {
        if constexpr (std::is_same_v<Value, Pointer>) {
          step.slots.push_back(value.buffer == nullptr ? 0 : to_slot(address(value, 0)));
          step.sizes.push_back(sizeof(std::uint64_t));
        } else {
          step.slots.push_back(to_slot(value));
          step.sizes.push_back(sizeof value);
        }
      };
      for (const Argument& argument : launch.arguments) std::visit(add, argument);
    }
  }

  void start(void* stream = nullptr) const {
    for (const Step& step : steps_) {
      code_.start(*step.launch, step.kernel, {step.slots, step.sizes}, {.stream = stream});
    }
  }

 private:
  struct Step {
    const Dispatch* launch;
    void* kernel;
    std::vector<std::uint64_t> slots;
    std::vector<std::uint8_t> sizes;
  };

  const Code& code_;
  std::vector<Step> steps_;
};

}  // namespace warpfold
