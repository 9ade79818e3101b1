#include "formats/kernels/located_json.hpp"

#include <algorithm>
#include <set>
#include <sstream>

#include "base/error.hpp"

namespace warpfold {

LocatedJson::LocatedJson(const OperatorFile& file) : file_(file) {
  for (std::size_t i = 0; i < file.source.size(); ++i) {
    if (file.source[i] == '\n') line_starts_.push_back(i + 1);
  }
  // The library keeps no positions, so each key's is taken from the stream as it is read.
  constexpr int kMostNesting = 32;
  constexpr std::size_t kMostKeys = 1000;  // Of one object, which is searched in order.
  std::istringstream stream(file.source);
  const auto position = [&] {
    return static_cast<std::size_t>(stream.rdbuf()->pubseekoff(0, std::ios::cur, std::ios::in));
  };
  std::vector<std::size_t> key_ends;
  std::vector<std::set<std::string>> keys;  // Of each open object.
  const auto note = [&](int depth, Node::parse_event_t event, Node& parsed) {
    using Event = Node::parse_event_t;
    const auto stop = [&](const std::string& why) { place({}, position()).fail_at(0, why); };
    if (depth > kMostNesting) stop("the file is nested too deeply");
    if (event == Event::object_start) keys.emplace_back();
    if (event == Event::object_end) keys.pop_back();
    if (event != Event::key) return true;
    if (!keys.back().insert(parsed.get<std::string>()).second)
      stop(fmt::format("the key {} is given twice", parsed.dump()));
    if (keys.back().size() > kMostKeys)
      stop(fmt::format("too many keys; the limit is {}", kMostKeys));
    key_ends.push_back(position());
    return true;
  };
  try {
    root_ = Node::parse(stream, note, true, /*ignore_comments=*/true);
  } catch (const Node::exception& error) {
    const std::string_view what = error.what();
    const std::size_t cause = what.find(": ");
    place({}, position())
        .fail_at(0, std::string(what.substr((cause != what.npos ? cause : what.find("] ")) + 2)));
  }
  std::span<const std::size_t> rest = key_ends;
  locate(root_, 0, rest);
}

// An item of a list has the list's place, unless it has keys.
void LocatedJson::locate(const Node& node, std::size_t offset,
                         std::span<const std::size_t>& key_ends) {
  offsets_[&node] = node.is_object() && !node.empty() ? key_ends.front() : offset;
  if (!node.is_structured()) return;
  for (const Node& member : node) {
    if (node.is_object()) {
      offset = file_.source.find_first_not_of(": \t\r\n", key_ends.front());
      key_ends = key_ends.subspan(1);
    }
    locate(member, offset, key_ends);
  }
}

Snippet LocatedJson::place(std::string text, std::size_t offset) const {
  const auto next = std::ranges::upper_bound(line_starts_, offset);
  return {std::move(text), file_.name, static_cast<int>(next - line_starts_.begin()),
          static_cast<int>(offset - next[-1]) + 1};
}

void LocatedJson::refuse(const Node& node, const std::string& why) const {
  place({}, offsets_.at(&node)).fail_at(0, why);
}

const LocatedJson::Node* LocatedJson::find(const Node& object, const char* key) const {
  if (!object.is_object())
    refuse(object, fmt::format("expected an object, which may have '{}'", key));
  const auto found = object.find(key);
  return found == object.end() || found->is_null() ? nullptr : &*found;
}

const LocatedJson::Node& LocatedJson::at(const Node& object, const char* key) const {
  const Node* found = find(object, key);
  if (found == nullptr) refuse(object, fmt::format("the key '{}' is missing", key));
  return *found;
}

std::span<const LocatedJson::Node> LocatedJson::list(const Node& object, const char* key) const {
  const Node* found = find(object, key);
  if (found == nullptr) return {};
  if (!found->is_array()) return {found, 1};
  return found->get_ref<const Node::array_t&>();
}

Snippet LocatedJson::text(const Node& node) const {
  if (node.is_string()) return place(node.get<std::string>(), offsets_.at(&node) + 1);
  if (!node.is_number()) refuse(node, "expected text in quotes");
  return place(node.dump(), offsets_.at(&node));
}

double LocatedJson::number(const Node& node) const {
  if (!node.is_number()) refuse(node, "expected a number");
  return node.get<double>();
}

}  // namespace warpfold
