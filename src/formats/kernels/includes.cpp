#include "formats/kernels/includes.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <set>

#include "base/error.hpp"
#include "base/files.hpp"
#include "problem/text.hpp"

namespace warpfold {
namespace {

class IncludeReader {
 public:
  using Path = std::filesystem::path;

  IncludeReader(Path folder, const std::vector<std::string>& include_folders)
      : folder_(std::move(folder)), include_folders_(include_folders) {}

  void add(const Path& name) {
    constexpr int kMostIncludes = 1000;
    if (reads_++ > kMostIncludes)
      fail("the source includes too many files; the limit is {}", kMostIncludes);
    const std::string bytes = read_file(folder_ / name, kMostSourceBytes);
    std::string_view text = bytes;
    if (text.find('\0') != text.npos)
      fail("{} is not text; save it as UTF-8", (folder_ / name).string());
    if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);

    const std::string path = std::filesystem::weakly_canonical(folder_ / name);
    // A file that includes itself does so behind a guard, or could never compile.
    if (!open_.insert(path).second) return;
    if (std::ranges::count(whole.paths, path) == 0) whole.paths.push_back(path);
    const auto number = std::ranges::find(whole.paths, path) - whole.paths.begin();

    mark(name, 1);
    bool in_comment = false, is_continued = false, has_included = false, is_guarded = false;
    for (int at = 1; !text.empty(); ++at) {
      std::string_view line = text.substr(0, text.find('\n'));
      text.remove_prefix(std::min(line.size() + 1, text.size()));
      if (line.ends_with('\r')) line.remove_suffix(1);
      const std::string code = without_comments(line, in_comment);
      const auto [word, rest] =
          std::exchange(is_continued, line.ends_with('\\')) ? Directive() : directive(code);

      if (const std::optional<Path> included =
              word == "include" ? find(name, rest) : std::nullopt) {
        add(*included);
        has_included = true;
      } else if (word == "pragma" && rest == "once" && !std::exchange(is_guarded, true)) {
        append(fmt::format("#ifndef WARPFOLD_ONCE_{0}\n#define WARPFOLD_ONCE_{0}", number));
      } else {
        append(line);
        // A #line in a branch that is skipped has no effect, so it is repeated after each branch.
        if (has_included && !in_comment && !is_continued &&
            (word.starts_with("el") || word == "endif"))
          mark(name, at + 1);
        continue;
      }
      mark(name, in_comment ? at : at + 1);
      if (in_comment) append("/*");  // One began on the line that was replaced.
    }
    if (is_continued) append("");
    if (is_guarded) append("#endif");
    open_.erase(path);
  }

  WholeSource whole;

 private:
  using Directive = std::pair<std::string_view, std::string_view>;  // Its word, and the rest.

  static Directive directive(std::string_view code) {
    code = trim(code);
    if (!code.starts_with('#')) return {};
    code = trim(code.substr(1));
    const std::string_view word = code.substr(0, code.find_first_of(" \t\"<("));
    return {word, trim(code.substr(word.size()))};
  }

  static std::string without_comments(std::string_view line, bool& in_comment) {
    std::string code;
    char quote = 0;
    for (std::size_t i = 0; i < line.size(); ++i) {
      const std::string_view pair = line.substr(i, 2);
      if (quote == 0 && pair == (in_comment ? "*/" : "/*")) {
        in_comment = !in_comment;
        code += ' ';
        ++i;
      } else if (!in_comment) {
        if (quote == 0 && pair == "//") break;
        code += line[i];
        if (line[i] == '\\') {
          code += line.substr(++i, 1);
        } else if (quote == 0 ? line[i] == '"' || line[i] == '\'' : line[i] == quote) {
          quote = quote == 0 ? line[i] : '\0';
        }
      }
    }
    return code;
  }

  std::optional<Path> find(const Path& includer, std::string_view written) const {
    if (written.size() < 3 || (written[0] != '"' && written[0] != '<')) return std::nullopt;
    std::vector<Path> folders(include_folders_.begin(), include_folders_.end());
    if (written[0] == '"') folders.insert(folders.begin(), includer.parent_path());
    for (const Path& folder : folders) {
      Path name = folder / written.substr(1, written.size() - 2);
      if (std::error_code error; std::filesystem::is_regular_file(folder_ / name, error))
        return name;
    }
    return std::nullopt;
  }

  void mark(const Path& name, int line) {
    std::string shown = name.lexically_normal();
    std::ranges::replace_if(
        shown, [](unsigned char c) { return c == '"' || c == '\\' || c < ' '; }, '_');
    append(fmt::format("#line {} \"{}\"", line, shown));
  }

  void append(std::string_view line) {
    whole.text.append(line).push_back('\n');
    if (whole.text.size() > kMostSourceBytes) {
      fail("the source is too long with its includes; the limit is {} MiB", kMostSourceBytes >> 20);
    }
  }

  Path folder_;
  const std::vector<std::string>& include_folders_;
  std::set<std::string> open_;
  int reads_ = 0;
};

}  // namespace

WholeSource read_with_includes(const std::filesystem::path& folder, const std::string& name,
                               const std::vector<std::string>& include_folders) {
  IncludeReader reader(folder, include_folders);
  reader.add(name);
  return std::move(reader.whole);
}

}  // namespace warpfold
