#pragma once

#include <string>
#include <string_view>

namespace warpfold {

// Breaks each line of the text that is wider than `width`, and indents what it carries over. It
// breaks at a space if it can, and else after a comma, so a config still parses once it is wrapped.
std::string wrap(std::string_view text, std::size_t indent, std::size_t width);

}  // namespace warpfold
