#pragma once

#include <cstdint>
#include <deque>
#include <span>
#include <string>

#include "absl/status/status.h"
#include "formats/node_ids.h"
#include "formats/tables/table.h"

// The ids in a file's columns: whether they are integers or text, and whether they are mistakes.

namespace tilegraph::formats {

// Holds the text of integers that had to become text.
using TextStore = std::deque<std::string>;

inline bool IsText(const IdColumn& column) { return std::holds_alternative<TextColumn>(column); }

IdColumn ViewOf(const NodeIds& ids);
NodeIds CopyOf(IdColumn ids);

// An id for a message: 17 or 'alice'.
std::string ShowId(const NodeIds& ids, int64_t index);

void MakeText(std::span<IdColumn> columns, TextStore& store);

// The columns that are named like `node`, or else those like `paper_id`.
std::vector<int> ColumnsNamedAsIds(const Table& table);

// For columns of one table that name the same nodes: makes them all integers ("7.0" is 7) or all
// text. Refuses what is more likely a mistake than an id, such as one word among integers.
absl::Status SettleIds(const Table& table, std::span<IdColumn> columns, bool text_ids,
                       TextStore& store);

}  // namespace tilegraph::formats
