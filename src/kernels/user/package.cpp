#include "kernels/user/package.hpp"

#include <fmt/format.h>

#include "problem/text.hpp"

namespace warpfold {
namespace {

// Each part follows as a line with its length, and then its bytes. Source need not be UTF-8, which
// rules out JSON.
constexpr std::string_view kPackageMark = "warpfold kernel package 1\n";

}  // namespace

std::string pack(const KernelPackage& package) {
  std::string text(kPackageMark);
  const auto add = [&](std::string_view part) {
    text += fmt::format("{}\n{}\n", part.size(), part);
  };
  add(package.is_generated ? "generated" : package.is_t1 ? "t1" : "toml");
  for (const std::string& part :
       {package.file.name, package.file.source, package.source, package.missing})
    add(part);
  for (const auto& [tensor, file] : package.data) {
    for (const std::string& part : {std::to_string(tensor), file.path, file.hash}) add(part);
  }
  return text;
}

std::optional<KernelPackage> unpack(std::string_view text) {
  if (!text.starts_with(kPackageMark)) return std::nullopt;
  text.remove_prefix(kPackageMark.size());
  const auto take = [&] {
    const std::size_t end = text.find('\n');
    const std::int64_t size = parse_integer(text.substr(0, end), "the logged kernel");
    if (end == text.npos || size < 0 ||
        size > std::ssize(text) - static_cast<std::int64_t>(end) - 2)
      fail("the logged kernel is damaged");
    std::string part(text.substr(end + 1, size));
    text.remove_prefix(end + size + 2);
    return part;
  };
  const std::string kind = take();
  KernelPackage package{.is_t1 = kind == "t1", .is_generated = kind == "generated"};
  for (std::string* part :
       {&package.file.name, &package.file.source, &package.source, &package.missing})
    *part = take();
  while (!text.empty()) {
    const auto tensor = static_cast<int>(parse_integer(take(), "the logged kernel"));
    package.data[tensor] = {take(), take()};
  }
  return package;
}

}  // namespace warpfold
