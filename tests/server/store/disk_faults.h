#pragma once

#include <filesystem>

namespace tilegraph {

// While it lives, writes, syncs and renames under a folder fail on cue. It stands in for those
// calls of the C library in the whole program, so SQLite meets the faults too.
class DiskFaults {
 public:
  // Lets `healthy` calls pass, and fails the next `failing` ones with `error`. A failing write
  // first writes half of its bytes.
  DiskFaults(const std::filesystem::path& folder, int healthy, int failing, int error);
  ~DiskFaults();

  bool struck() const;
};

}  // namespace tilegraph
