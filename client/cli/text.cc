#include "client/cli/text.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <iostream>
#include <numeric>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "common/byte_size.h"

namespace tilegraph::cli {
namespace {

constexpr std::string_view kEraseLine = "\r\x1b[K";

bool activity_shown = false;

void EraseActivity() {
  if (activity_shown) std::cerr << kEraseLine;
  activity_shown = false;
}

size_t CodePoints(std::string_view text) {
  return std::ranges::count_if(text, [](char byte) { return (byte & 0xC0) != 0x80; });
}

// Insertions, deletions, replacements and swaps of neighbours, whatever the letter case.
size_t EditDistance(std::string_view from, std::string_view to) {
  const std::string a = absl::AsciiStrToLower(from), b = absl::AsciiStrToLower(to);
  std::vector d(a.size() + 1, std::vector<size_t>(b.size() + 1));
  for (size_t i = 0; i <= a.size(); ++i) {
    for (size_t j = 0; j <= b.size(); ++j) {
      if (i == 0 || j == 0) {
        d[i][j] = i + j;
        continue;
      }
      d[i][j] =
          std::min({d[i - 1][j] + 1, d[i][j - 1] + 1, d[i - 1][j - 1] + (a[i - 1] != b[j - 1])});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        d[i][j] = std::min(d[i][j], d[i - 2][j - 2] + 1);
      }
    }
  }
  return d.back().back();
}

}  // namespace

std::string Printable(std::string_view text) {
  std::string printable;
  for (const char byte : text) {
    if (absl::ascii_iscntrl(byte)) {
      absl::StrAppendFormat(&printable, "\\x%02x", byte);
    } else {
      printable += byte;
    }
  }
  return printable;
}

std::optional<std::string> Nearest(std::string_view word, std::span<const std::string> candidates) {
  std::optional<std::string> nearest;
  size_t least = 2 + word.size() / 5;
  for (const std::string& candidate : candidates) {
    if (const size_t distance = EditDistance(word, candidate); distance < least) {
      least = distance;
      nearest = candidate;
    }
  }
  return nearest;
}

std::ostream& Out() {
  EraseActivity();
  return std::cout;
}

void PrintError(std::string_view message) {
  EraseActivity();
  std::cerr << "tilegraph: " << Printable(message) << '\n';
}

void PrintTable(const Table& table) {
  std::vector<size_t> widths;
  for (const std::vector<std::string>& row : table) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i + 1 < row.size(); ++i) {
      widths[i] = std::max(widths[i], CodePoints(Printable(row[i])));
    }
  }
  for (const std::vector<std::string>& row : table) {
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string cell = Printable(row[i]);
      Out() << cell;
      if (i + 1 < row.size()) Out() << std::string(widths[i] + 2 - CodePoints(cell), ' ');
    }
    Out() << '\n';
  }
}

std::vector<std::string> Shade(const formats::Array& counts) {
  // Against the mean, which reordering does not change, so that two pictures can be compared.
  constexpr std::array kTimesTheMean = {0.0, 1.5, 4.0, 10.0};
  constexpr std::array kShades = {"  ", "░░", "▒▒", "▓▓", "██"};
  const std::span<const int64_t> cells = counts.elements<int64_t>();
  if (cells.empty()) return {};
  const double mean = std::accumulate(cells.begin(), cells.end(), 0.0) / cells.size();
  std::vector<std::string> lines(counts.shape[0]);
  for (size_t i = 0; i < cells.size(); ++i) {
    const auto exceeded = [&](double times) { return cells[i] > times * mean; };
    lines[i / counts.shape[1]] += kShades[std::ranges::count_if(kTimesTheMean, exceeded)];
  }
  return lines;
}

void ShowActivity(std::string_view text) {
  winsize window = {};
  if (ioctl(STDERR_FILENO, TIOCGWINSZ, &window) != 0) return;  // not a terminal
  // A line that wraps cannot be erased.
  const size_t width = window.ws_col > 0 ? window.ws_col - 1 : 79;
  std::cerr << absl::StrCat(kEraseLine, Printable(text).substr(0, width));
  activity_shown = true;
}

void ShowTransfer(const client::Progress& progress) {
  constexpr int64_t kBarWidth = 30;
  constexpr absl::Duration kRedrawEvery = absl::Milliseconds(100);
  static absl::Time drawn = absl::InfinitePast();
  if (progress.done_bytes == progress.total_bytes) {
    ShowActivity(progress.upload ? "waiting for the server" : "");
    return;
  }
  if (absl::Now() - drawn < kRedrawEvery) return;
  drawn = absl::Now();
  std::string bar(kBarWidth * progress.done_bytes / progress.total_bytes, '#');
  bar.resize(kBarWidth, '-');
  ShowActivity(absl::StrCat(progress.upload ? "sending [" : "receiving [", bar, "] ",
                            ByteSize(progress.done_bytes), " of ", ByteSize(progress.total_bytes)));
}

}  // namespace tilegraph::cli
