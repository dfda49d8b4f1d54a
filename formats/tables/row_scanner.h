#pragma once

#include <algorithm>
#include <deque>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "formats/tables/text.h"

namespace tilegraph::formats {

// The separator that stands for any run of spaces and tabs.
inline constexpr char kBlanks = ' ';

// Splits text into rows of trimmed fields, with the quoting of RFC 4180. It passes over rows that
// hold nothing.
class RowScanner {
 public:
  // Fields point into `text` or, if they had doubled quotes, into `unescaped`.
  RowScanner(std::string_view text, char separator, std::string_view comment_marks,
             std::deque<std::string>& unescaped)
      : at_(text.data()),
        end_(text.data() + text.size()),
        separator_(separator),
        comment_marks_(comment_marks),
        unescaped_(unescaped) {}

  // False at the end.
  bool Next() {
    while (at_ != end_) {
      row_ = at_;
      fields_.clear();
      bad_quote_ = false;
      SkipPadding();
      comment_ = AtComment();
      comment_ ? SkipLine() : ScanFields();
      if (at_ != end_) ++at_;
      if (comment_ || bad_quote_ || !std::ranges::all_of(fields_, &std::string_view::empty)) {
        return true;
      }
    }
    return false;
  }

  std::string_view row() const { return {row_, at_}; }                  // with its line end
  std::span<const std::string_view> fields() const { return fields_; }  // none in a comment
  bool comment() const { return comment_; }
  bool bad_quote() const { return bad_quote_; }  // never closed, or followed by more of the field

 private:
  bool AtLineEnd() const { return at_ == end_ || *at_ == '\n'; }
  bool AtFieldEnd() const {
    return AtLineEnd() || (separator_ == kBlanks ? IsBlank(*at_) : *at_ == separator_);
  }
  void SkipLine() { at_ = std::find(at_, end_, '\n'); }
  void SkipPadding() {
    while (at_ != end_ && IsBlank(*at_) && (separator_ == kBlanks || *at_ != separator_)) ++at_;
  }

  bool AtComment() const {
    if (at_ == end_ || std::ranges::find(comment_marks_, *at_) == comment_marks_.end())
      return false;
    // A spreadsheet's error in the first column is a bad row, which must not vanish.
    const std::string_view rest(at_, end_);
    for (const char* error : {"#N/A", "#REF!", "#VALUE!", "#DIV/0!", "#NAME?", "#NUM!"}) {
      if (rest.starts_with(error)) return false;
    }
    return true;
  }

  void ScanFields() {
    while (true) {
      fields_.push_back(at_ != end_ && *at_ == '"' ? QuotedField() : PlainField());
      if (separator_ == kBlanks) {
        SkipPadding();
        if (AtComment() && at_ + 1 != end_ && IsBlank(at_[1])) SkipLine();  // 1 2 # a remark
        if (AtLineEnd()) return;
      } else {
        if (AtLineEnd()) return;
        ++at_;
        SkipPadding();
      }
    }
  }

  std::string_view PlainField() {
    const char* start = at_;
    while (!AtFieldEnd()) ++at_;
    return Trim(start, at_);
  }

  std::string_view QuotedField() {
    const char* start = ++at_;
    bool doubled = false;
    while ((at_ = std::find(at_, end_, '"')) < end_ - 1 && at_[1] == '"') {
      doubled = true;
      at_ += 2;
    }
    const std::string_view field = Trim(start, at_);
    if (at_ == end_) {
      bad_quote_ = true;
      return field;
    }
    ++at_;
    if (!PlainField().empty()) bad_quote_ = true;
    if (!doubled) return field;
    std::string& single = unescaped_.emplace_back();
    for (size_t i = 0; i < field.size(); i += field[i] == '"' ? 2 : 1) single += field[i];
    return single;
  }

  static std::string_view Trim(const char* start, const char* end) {
    while (start != end && IsBlank(*start)) ++start;
    while (start != end && IsBlank(end[-1])) --end;
    return {start, end};
  }

  const char* at_;
  const char* const end_;
  const char separator_;
  const std::string_view comment_marks_;
  std::deque<std::string>& unescaped_;

  const char* row_ = nullptr;
  std::vector<std::string_view> fields_;
  bool comment_ = false;
  bool bad_quote_ = false;
};

}  // namespace tilegraph::formats
