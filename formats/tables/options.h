#pragma once

#include <optional>
#include <string>

namespace tilegraph::formats {

struct TableOptions {
  std::optional<bool> header;  // whether a line names the columns
  // --comment: the characters that begin a comment line, or "none". By default # and %, and a line
  // that could as well begin with an id is refused.
  std::optional<std::string> comment;
  bool text_ids = false;  // --text-ids: ids are text, even those that look like numbers
};

}  // namespace tilegraph::formats
