#include "toolkits/user_source.hpp"

#include <fmt/format.h>

#include <cstdlib>
#include <filesystem>
#include <map>
#include <memory>

#include "base/error.hpp"
#include "base/files.hpp"
#include "problem/text.hpp"
#include "toolkits/subprocess.hpp"

namespace warpfold {

std::string compile_c(const UserSource& source, const std::string& arch, Form form) {
  static const std::map<std::string, std::string> levels = {
      {"sse2", "x86-64"}, {"avx2", "x86-64-v3"}, {"avx512", "x86-64-v4"}};
  const char* chosen = std::getenv("CC");
  std::vector<std::string> command;
  for (const std::string_view word : split(chosen != nullptr ? chosen : "", " ")) {
    if (!word.empty()) command.emplace_back(word);
  }
  if (command.empty()) command = {"cc"};

  // Some linkers rename their output into place, which a memory file does not allow.
  std::string folder = std::filesystem::temp_directory_path() / "warpfold-XXXXXX";
  if (mkdtemp(folder.data()) == nullptr) fail("cannot make the folder {}; set TMPDIR", folder);
  const std::unique_ptr<const char, void (*)(const char*)> remover(
      folder.c_str(), [](const char* path) {
        std::error_code ignored;
        std::filesystem::remove_all(path, ignored);
      });
  const MemoryFile input(source.text);
  const std::string output = folder + "/kernel";

  command.insert(command.end(), {"-O3", "-fPIC", "-pipe", "-Werror=implicit-function-declaration",
                                 "-Werror=int-conversion"});
  if (levels.contains(arch)) command.push_back("-march=" + levels.at(arch));
  command.insert(command.end(), {"-x", "c", input.path(), "-x", "none", "-o", output});
  command.insert(command.end(), source.options.begin(), source.options.end());
  if (form == Form::assembly) {
    command.emplace_back("-S");
  } else {
    // The user's functions must not lose to those of the same name in the program that loads them.
    command.insert(command.end(), {"-shared", "-Wl,-Bsymbolic,-z,defs", "-lm"});
    // OpenMP's threads outlive a call, and would be left in code that is unloaded.
    for (const std::string& option : source.options) {
      if (option.starts_with("-fopenmp")) command.emplace_back("-Wl,-z,nodelete");
    }
  }

  Finished finished;
  try {
    finished = run_program(command);
  } catch (const InputError& error) {
    fail("{}; install a C compiler, or set CC to one", error.what());
  }
  if (finished.status != 0)
    fail<CompileError>("{} failed\n{}", command.front(), trim(finished.output));
  return read_file(output);
}

std::string without_runtime_headers(std::string text) {
  for (const char* header :
       {"hip/hip_runtime.h", "cuda_runtime.h", "cuda.h", "device_launch_parameters.h"}) {
    for (const std::string& line :
         {fmt::format("#include <{}>", header), fmt::format("#include \"{}\"", header)}) {
      for (std::size_t at = 0; (at = text.find(line, at)) != text.npos;)
        text.replace(at, line.size(), line.size(), ' ');
    }
  }
  return text;
}

}  // namespace warpfold
