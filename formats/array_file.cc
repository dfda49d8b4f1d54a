#include "formats/array_file.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "common/status.h"
#include "formats/arrays/npy.h"
#include "formats/arrays/scipy.h"
#include "formats/tables/text.h"

namespace tilegraph::formats {
namespace {

std::string List(std::span<const std::string> names) {
  return absl::StrJoin(names.first(std::min<size_t>(names.size(), 12)), ", ",
                       [](std::string* out, std::string_view name) { *out += Quoted(name); });
}

}  // namespace

bool ArrayFile::Recognizes(std::string_view file) {
  return IsNpy(file) || IsZip(file) || IsSafetensors(file);
}

absl::StatusOr<ArrayFile> ArrayFile::Open(const Bytes& file) {
  ArrayFile opened;
  if (IsZip(file.view())) {
    TG_ASSIGN_OR_RETURN(opened.archive_, NpzReader::Open(file));
    opened.names_ = opened.archive_->Names();
    if (opened.names_.empty()) {
      return Invalid(
          "this is a zip file without NumPy arrays; unpack an archive, save a "
          "spreadsheet as CSV, and save torch tensors as .npy or safetensors");
    }
  } else if (IsNpy(file.view())) {
    TG_ASSIGN_OR_RETURN(opened.arrays_[""], ParseNpy(file));
  } else {
    TG_ASSIGN_OR_RETURN(opened.arrays_, ParseSafetensors(file));
  }
  for (const auto& [name, array] : opened.arrays_) opened.names_.push_back(name);
  return opened;
}

bool ArrayFile::Has(std::string_view name) const { return std::ranges::count(names_, name) > 0; }

absl::StatusOr<Array> ArrayFile::Get(std::string_view name) const {
  if (!Has(name)) {
    return Invalid("there is no array ", Quoted(name),
                   Has("") ? ": an .npy file has one, without a name" : " among " + List(names_));
  }
  return archive_ ? archive_->Get(name) : arrays_.find(name)->second;
}

absl::StatusOr<Array> ArrayFile::GetAny(std::initializer_list<std::string_view> names) const {
  const auto known = std::ranges::find_if(names, [&](std::string_view name) { return Has(name); });
  if (known != names.end()) return Get(*known);
  return Get(names_.size() == 1 ? names_[0] : *names.begin());
}

const NpzReader* ArrayFile::scipy() const {
  return archive_ && HoldsScipyMatrix(*archive_) ? &*archive_ : nullptr;
}

}  // namespace tilegraph::formats
