#include "emulator/launch.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <ranges>
#include <set>

#include "base/numbers.hpp"
#include "emulator/fault.hpp"

namespace warpfold::emulator {
namespace {

constexpr std::int64_t kBufferAlignment = 256;

constexpr std::array<std::string_view, std::variant_size_v<Argument>> kTypeNames = {
    "a pointer", "an i32", "an i64", "a float", "a double"};

const HostKernel& find_kernel(const Program& program, const std::string& name) {
  std::string known;
  for (const HostKernel& kernel : program.kernels) {
    if (kernel.signature.name == name) return kernel;
    known += " " + kernel.signature.name;
  }
  fault(FaultKind::bad_argument, "the module has no kernel {}; it has:{}", name, known);
}

std::int64_t static_shared_bytes(const HostKernel& kernel) {
  std::int64_t bytes = 0;
  for (const Array& array : kernel.shared) bytes = round_up(bytes, array.alignment) + array.bytes;
  return round_up(bytes, kernel.shared.front().alignment);
}

void check_shape(const EmulatorLimits& limits, const HostKernel& kernel, const Dispatch& dispatch) {
  const auto within = [&](std::string_view what, std::int64_t value, std::string_view who,
                          std::int64_t least, std::int64_t most) {
    if (value >= least && value <= most) return;
    fault(FaultKind::launch_limit, "kernel {}: the launch has {} {}; the {} allows {}",
          dispatch.kernel, value, what, who,
          least == most ? std::to_string(most) : fmt::format("{} to {}", least, most));
  };
  within("blocks", dispatch.blocks, "target", 1, limits.max_blocks);
  within("threads to a block", dispatch.threads, "target", 1, limits.max_threads);
  within("blocks to a cluster", dispatch.cluster, "target", 1, limits.max_cluster);
  within("bytes of dynamic shared memory", dispatch.shared_bytes, "target", 0,
         limits.max_shared_bytes);
  within("bytes of shared memory", static_shared_bytes(kernel) + dispatch.shared_bytes, "target", 0,
         limits.max_shared_bytes);

  const Signature& signature = kernel.signature;
  const int warp = signature.warp.value_or(limits.warp);
  within("lanes to a warp", limits.warp, "kernel", warp, warp);
  within("threads to a block", dispatch.threads, "kernel", signature.min_threads,
         signature.max_threads.value_or(limits.max_threads));
  within("blocks to a cluster", dispatch.cluster, "kernel", signature.cluster, signature.cluster);
  if (dispatch.blocks % dispatch.cluster != 0) {
    fault(FaultKind::launch_limit, "kernel {}: {} blocks do not make whole clusters of {}",
          dispatch.kernel, dispatch.blocks, dispatch.cluster);
  }
}

void check_arguments(const Machine& machine, const Signature& signature, const Dispatch& dispatch) {
  if (dispatch.arguments.size() != signature.parameters.size()) {
    fault(FaultKind::bad_argument, "kernel {} takes {} arguments; the launch gives {}",
          dispatch.kernel, signature.parameters.size(), dispatch.arguments.size());
  }
  for (std::size_t i = 0; i < dispatch.arguments.size(); ++i) {
    const Parameter& parameter = signature.parameters[i];
    const Argument& argument = dispatch.arguments[i];
    if (const auto type = static_cast<std::size_t>(parameter.type); type != argument.index()) {
      fault(FaultKind::bad_argument, "kernel {}: argument {} must be {}, not {}", dispatch.kernel,
            i, kTypeNames[type], kTypeNames[argument.index()]);
    }
    const auto* pointer = std::get_if<Pointer>(&argument);
    if (!pointer || !pointer->buffer) continue;
    if (!machine.allocations.contains(pointer->buffer)) {
      fault(FaultKind::bad_argument, "kernel {}: argument {} is not a buffer of this emulator",
            dispatch.kernel, i);
    }
    if ((pointer->offset | kBufferAlignment) % parameter.alignment != 0) {
      fault(FaultKind::misaligned,
            "kernel {}: argument {} is at offset {} of its buffer, but needs alignment {}",
            dispatch.kernel, i, pointer->offset, parameter.alignment);
    }
  }
}

const Buffer* buffer_of(const Argument& argument) {
  const auto* pointer = std::get_if<Pointer>(&argument);
  return pointer ? pointer->buffer : nullptr;
}

std::uint64_t bits_of(const Argument& argument) {
  if (const auto* value = std::get_if<std::int32_t>(&argument)) return *value;
  if (const auto* value = std::get_if<std::int64_t>(&argument)) return *value;
  if (const auto* value = std::get_if<float>(&argument))
    return std::bit_cast<std::uint32_t>(*value);
  if (const auto* value = std::get_if<double>(&argument))
    return std::bit_cast<std::uint64_t>(*value);
  return 0;  // A null pointer.
}

// Adds each buffer to `memory` once, so that arguments that alias share a history.
std::vector<std::uint64_t> bind_arguments(Machine& machine, const Signature& signature,
                                          const std::vector<Argument>& arguments,
                                          std::size_t first_array, Memory& memory) {
  std::set<const Buffer*> written;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    if (signature.parameters[i].may_write) written.insert(buffer_of(arguments[i]));
  }
  std::unordered_map<const Buffer*, int> arrays;
  std::vector<std::uint64_t> bits;
  for (const Argument& argument : arguments) {
    const Buffer* buffer = buffer_of(argument);
    if (!buffer) {
      bits.push_back(bits_of(argument));
      continue;
    }
    const auto [array, is_new] = arrays.emplace(buffer, first_array + arrays.size());
    if (is_new) {
      auto& [mapping, traffic] = machine.allocations.at(buffer);
      memory.add_global({fmt::format("the buffer of argument {}", bits.size()),
                         static_cast<std::int64_t>(mapping.size()), kBufferAlignment},
                        mapping.data(), traffic, written.contains(buffer));
    }
    const auto offset = static_cast<std::int64_t>(std::get<Pointer>(argument).offset);
    bits.push_back(Address{Space::global, array->second, offset}.bits());
  }
  return bits;
}

// The contents of the kernel's variables. It removes the arguments that fill them.
std::vector<std::vector<std::byte>> fill_variables(const HostKernel& kernel, Dispatch& dispatch) {
  std::vector<std::vector<std::byte>> contents;
  for (const Variable& variable : kernel.variables) contents.push_back(variable.initial);
  for (const auto& [name, bytes] : std::views::reverse(dispatch.form.symbols)) {
    const auto from = std::get<Pointer>(dispatch.arguments.back());
    dispatch.arguments.pop_back();
    const auto found = std::ranges::find(kernel.variables, name, &Variable::name);
    if (found == kernel.variables.end()) continue;  // This config does not read it.
    std::vector<std::byte>& content = contents[found - kernel.variables.begin()];
    if (bytes > std::ssize(content)) {
      fault(FaultKind::bad_argument, "{} has {} bytes, and its tensor {}", name, content.size(),
            bytes);
    }
    from.buffer->read(from.offset, std::span(content).first(bytes));
  }
  return contents;
}

std::set<std::int64_t> chosen_clusters(const Machine& machine, const Dispatch& dispatch) {
  std::set<std::int64_t> first_blocks;
  for (std::int64_t block : machine.chosen_blocks) {
    if (block < 0) block += dispatch.blocks;
    if (block >= 0 && block < dispatch.blocks)
      first_blocks.insert(block - block % dispatch.cluster);
  }
  return first_blocks;
}

}  // namespace

void launch(Machine& machine, const Program& program, const Dispatch& asked) {
  const HostKernel& kernel = find_kernel(program, asked.kernel);
  Dispatch dispatch = asked;
  std::vector<std::vector<std::byte>> contents = fill_variables(kernel, dispatch);
  check_shape(machine.limits, kernel, dispatch);
  check_arguments(machine, kernel.signature, dispatch);

  Launch state;
  std::vector<std::uint64_t> arguments;
  Scheduler scheduler({dispatch.kernel, dispatch.blocks, dispatch.threads, dispatch.cluster,
                       machine.limits.warp, kernel.signature.gfx},
                      program.frame_bytes, [&] { kernel.entry(&state, arguments.data()); });
  Memory memory(scheduler, kernel.signature.may_read_unwritten);
  state = {&scheduler, &memory};

  Traffic uncounted;
  for (std::size_t v = 0; v < contents.size(); ++v) {
    memory.add_global({"the constant array " + kernel.variables[v].name, std::ssize(contents[v]),
                       kernel.variables[v].alignment},
                      contents[v].data(), uncounted, false);
  }
  arguments =
      bind_arguments(machine, kernel.signature, dispatch.arguments, contents.size(), memory);
  std::vector<Array> shared = kernel.shared;
  shared.front().bytes = dispatch.shared_bytes;
  for (const Array& array : shared) memory.add_shared(array);
  for (const Array& array : kernel.locals) memory.add_local(array);

  if (machine.chosen_blocks.empty()) {
    for (std::int64_t block = 0; block < dispatch.blocks; block += dispatch.cluster) {
      memory.run_cluster(block);
    }
  }
  for (const std::int64_t block : chosen_clusters(machine, dispatch)) memory.run_cluster(block);
}

}  // namespace warpfold::emulator
