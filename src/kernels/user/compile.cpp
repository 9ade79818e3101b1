// Compiles an instance of a user's kernel, in each of the four languages and for the emulator.

#include <fmt/format.h>

#include <algorithm>

#include "kernels/user/instance.hpp"
#include "toolkits/clang.hpp"
#include "toolkits/user_source.hpp"

namespace warpfold {
namespace {

constexpr const char* kWrapper = "warpfold_entry";

std::string_view c_type_of(const Parameter& parameter) {
  if (parameter.is_pointer()) return "void*";
  if (is_float(parameter.dtype)) return parameter.bytes() == 4 ? "float" : "double";
  return parameter.bytes() == 4 ? "int" : "long long";
}

// The wrappers come after the source, where any short name could be one of the user's macros.
std::string wrapper_head(const KernelInstance& instance) {
  std::string text = "\n";
  for (const auto& [name, value] : instance.macros) text += fmt::format("#undef {}\n", name);
  return text + "#line 1 \"the call with `arguments`\"\n";
}

// Calls the user's function as the CPU device calls a kernel: with a slot for each argument.
UserSource with_c_wrapper(const KernelInstance& instance) {
  std::string members;
  std::vector<std::string> arguments;
  for (const Parameter& parameter : instance.plan.parameters) {
    const std::size_t p = arguments.size();
    members +=
        fmt::format("  {} warpfold_{}; __builtin_memcpy(&warpfold_{}, warpfold_slots + {}, {});\n",
                    c_type_of(parameter), p, p, p, parameter.bytes());
    arguments.push_back(fmt::format("warpfold_{}", p));
  }
  return {fmt::format("{}{}__attribute__((visibility(\"default\")))\n"
                      "void {}(const unsigned long long* warpfold_slots, long warpfold_first, long "
                      "warpfold_end) {{\n"
                      "  (void)warpfold_first; (void)warpfold_end;\n{}  {}({});\n}}\n",
                      instance.text, wrapper_head(instance), kWrapper, members, instance.entry,
                      fmt::join(arguments, ", ")),
          instance.options};
}

Binary for_emulator(const KernelInstance& instance, const Target& target) {
  const Launch& launch = instance.plan.launches.front();
  std::vector<std::string> parameters, arguments;
  for (std::size_t p = 0; p < instance.plan.parameters.size() - launch.form.symbols.size(); ++p) {
    const Parameter& parameter = instance.plan.parameters[p];
    parameters.push_back(fmt::format("{} warpfold_{}", c_type_of(parameter), p));
    arguments.push_back(fmt::format("{}{{warpfold_{}}}",
                                    parameter.is_pointer()
                                        ? "WarpfoldPointer"
                                        : fmt::format("WarpfoldNumber<{}>", c_type_of(parameter)),
                                    p));
  }
  std::vector<std::string> options = {
      fmt::format("-DWARPFOLD_GRID={}", fmt::join(launch.form.grid(launch.blocks.multiplier), ",")),
      fmt::format("-DWARPFOLD_BLOCK={}", fmt::join(launch.form.block(launch.threads), ","))};
  // The other options are the vendor's own, and Clang need not know them.
  for (std::size_t i = 0; i < instance.options.size(); ++i) {
    const std::string& option = instance.options[i];
    const bool follows =
        i > 0 && (instance.options[i - 1] == "-D" || instance.options[i - 1] == "-U");
    if (follows || option.starts_with("-D") || option.starts_with("-U")) options.push_back(option);
    if (option.ends_with("std=c++20")) options.emplace_back("-std=c++20");
  }
  return clang_for_emulator(
      fmt::format("{}{}extern \"C\" __attribute__((global, section(\"may read unwritten\")))\n"
                  "void {}({}) {{ {}({}); }}\n",
                  instance.text, wrapper_head(instance), kWrapper, fmt::join(parameters, ", "),
                  instance.entry, fmt::join(arguments, ", ")),
      target.arch, target.warp, options);
}

std::string with_options_line(const KernelInstance& instance) {
  std::string line(kOpenclOptionsLine);
  // PoCL prints a count of the warnings for each candidate, in the middle of the progress.
  if (std::ranges::count(instance.options, "-Werror") == 0) line += " -w";
  for (const std::string& option : instance.options) line += " " + option;
  return line + "\n" + instance.text;
}

}  // namespace

std::vector<Binary> compile_instance(Language language, KernelInstance& instance,
                                     const Target& target, Runner runner) {
  Launch& launch = instance.plan.launches.front();
  if (language == Language::opencl)
    return {{BinaryFormat::opencl_source, with_options_line(instance)}};
  if (language == Language::c) {
    launch.kernel = kWrapper;
    return {{BinaryFormat::shared_object,
             compile_c(with_c_wrapper(instance), target.arch, Form::binary)}};
  }
  if (runner == Runner::emulator) {
    launch.kernel = kWrapper;
    return {for_emulator(instance, target)};
  }

  UserSource source{instance.text, instance.options, {instance.entry}};
  for (const Symbol& symbol : launch.form.symbols) source.names.push_back(symbol.name);
  UserBinaries built = language == Language::cuda
                           ? compile_cuda(source, target.arch, runner == Runner::bundle)
                           : compile_hip(source, target.arch);
  launch.kernel = built.names.front();
  for (std::size_t s = 0; s < launch.form.symbols.size(); ++s)
    launch.form.symbols[s].name = built.names[s + 1];
  return std::move(built.binaries);
}

std::string list_instance(Language language, KernelInstance instance, const Target& target,
                          Form form) {
  if (form == Form::source)
    return language == Language::opencl ? with_options_line(instance) : instance.text;
  if (form == Form::assembly && language == Language::c)
    return compile_c({instance.text, instance.options}, target.arch, form);
  if (form == Form::assembly && language == Language::cuda)
    return compile_instance(language, instance, target, Runner::bundle).back().bytes;
  if (form == Form::binary && language != Language::opencl)
    return compile_instance(language, instance, target, Runner::bundle).front().bytes;
  fail("this kernel lacks that form; it has {}", language == Language::opencl ? "source"
                                                 : language == Language::hip
                                                     ? "source and binary"
                                                     : "source, asm and binary");
}

}  // namespace warpfold
