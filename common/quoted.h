#pragma once

#include <string>
#include <string_view>

namespace tilegraph {

bool IsUtf8(std::string_view text);

// A user's text for a message or a log: between two marks, cut if it is long, on one line, and
// valid UTF-8 whatever bytes it had.
std::string Quoted(std::string_view text, char mark = '\'');

}  // namespace tilegraph
