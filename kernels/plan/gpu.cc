#include "kernels/plan/gpu.h"

#include <algorithm>
#include <array>
#include <cstdlib>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "common/status.h"

namespace tilegraph::kernels {
namespace {

constexpr std::array<std::string_view, 4> kFamilyNames = {"volta", "turing", "ampere", "hopper"};

// The newest family inside code that was compiled for `architecture`, if `capability` can load it.
std::optional<Family> FamilyIn(const std::string& architecture, int capability) {
  char* suffix = nullptr;
  const int built_for = static_cast<int>(std::strtol(architecture.c_str(), &suffix, 10));
  const bool exact_only = *suffix == 'a';
  const bool has_ptx = !architecture.ends_with("-real");
  const bool loads =
      exact_only ? capability == built_for
                 : capability >= built_for && (has_ptx || capability / 10 == built_for / 10);
  if (!loads || built_for < 70) return std::nullopt;
  if (built_for == 90 && exact_only) return Family::kHopper;
  if (built_for >= 80) return Family::kAmpere;
  return built_for >= 75 ? Family::kTuring : Family::kVolta;
}

}  // namespace

std::string_view NameOf(Family family) { return kFamilyNames[static_cast<size_t>(family)]; }

absl::StatusOr<Family> ParseFamily(std::string_view name) {
  const auto* found = std::ranges::find(kFamilyNames, name);
  if (found == kFamilyNames.end()) {
    return Invalid("there is no kernel family '", name, "'; choose from ",
                   absl::StrJoin(kFamilyNames, ", "));
  }
  return static_cast<Family>(found - kFamilyNames.begin());
}

absl::StatusOr<Family> SelectFamily(const Gpu& gpu, std::span<const std::string> architectures,
                                    std::optional<Family> forced) {
  std::optional<Family> newest;
  for (const std::string& architecture : architectures) {
    newest = std::max(newest, FamilyIn(architecture, gpu.capability));
  }
  const std::string card = absl::StrFormat("%s (compute capability %d.%d)", gpu.name,
                                           gpu.capability / 10, gpu.capability % 10);
  if (gpu.capability < 70) {
    return absl::FailedPreconditionError(
        absl::StrCat(card, " has no Tensor Cores; use --device cpu, or a card of 7.0 or later"));
  }
  if (!newest) {
    return absl::FailedPreconditionError(absl::StrCat(
        "this build has no kernels for ", card, ", only for ", absl::StrJoin(architectures, ", "),
        "; rebuild with -DTILEGRAPH_CUDA_ARCHITECTURES=", gpu.capability,
        gpu.capability == 90 ? "a" : "",
        gpu.capability < 75 ? " and CUDA 12 (TILEGRAPH_VARIANT=cuda12)" : ""));
  }
  if (forced > newest) {
    return absl::FailedPreconditionError(
        absl::StrCat("the ", NameOf(*forced), " kernels cannot run on ", card,
                     "; the newest that can is ", NameOf(*newest)));
  }
  return forced.value_or(*newest);
}

}  // namespace tilegraph::kernels
