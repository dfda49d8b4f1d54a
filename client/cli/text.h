#pragma once

#include <cstdint>
#include <optional>
#include <ostream>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "client/options.h"
#include "formats/arrays/array.h"

// Text for a person at a terminal.

namespace tilegraph::cli {

// With control characters escaped, so that a name cannot break a line or drive the terminal.
std::string Printable(std::string_view text);

// The candidate that `word` is most likely a slip for, if any is close.
std::optional<std::string> Nearest(std::string_view word, std::span<const std::string> candidates);

// Standard output. Takes away the line that ShowActivity drew.
std::ostream& Out();

void PrintError(std::string_view message);

// Aligned columns. Rows may differ in length.
using Table = std::vector<std::vector<std::string>>;
void PrintTable(const Table& table);

// Draws a grid of counts as lines of equal width, darker where there are more. Only 0 is blank.
std::vector<std::string> Shade(const formats::Array& counts);

// Redraws one line on standard error, if that is a terminal. For one thread at a time.
void ShowActivity(std::string_view text);
void ShowTransfer(const client::Progress& progress);

}  // namespace tilegraph::cli
