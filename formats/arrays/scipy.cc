#include "formats/arrays/scipy.h"

#include <algorithm>

#include "common/large_vector.h"
#include "common/quoted.h"
#include "common/row_pointers.h"
#include "formats/arrays/within.h"

namespace tilegraph::formats {
namespace {

absl::StatusOr<std::vector<int32_t>> Integers(const NpzReader& archive, std::string_view name) {
  TG_ASSIGN_OR_RETURN(const Array array, archive.Get(name));
  TG_RETURN_IF_ERROR(CheckExtent(array.size(), "entries"));
  return Within(name, ToVector<int32_t>(array));
}

// Exactly `count` indices, each below `bound`.
absl::StatusOr<std::vector<int32_t>> Indices(const NpzReader& archive, std::string_view name,
                                             int64_t count, int32_t bound) {
  TG_ASSIGN_OR_RETURN(std::vector<int32_t> indices, Integers(archive, name));
  if (std::ssize(indices) != count) {
    return Invalid(name, " has ", indices.size(), " elements, but data has ", count);
  }
  const auto bad = std::ranges::find_if(indices, [&](int32_t i) { return i < 0 || i >= bound; });
  if (bad != indices.end()) {
    return Invalid(name, "[", bad - indices.begin(), "] is ", *bad, ", outside 0..", bound - 1);
  }
  return indices;
}

absl::StatusOr<Matrix> Compressed(const NpzReader& archive, int32_t rows, int32_t cols,
                                  int64_t entries) {
  Matrix matrix{.rows = rows, .cols = cols};
  TG_ASSIGN_OR_RETURN(matrix.columns, Indices(archive, "indices", entries, cols));
  TG_ASSIGN_OR_RETURN(matrix.offsets, Integers(archive, "indptr"));
  TG_RETURN_IF_ERROR(Within("indptr", CheckRowPointers<int32_t>(matrix.offsets, rows, entries)));
  return matrix;
}

absl::StatusOr<Matrix> Coordinates(const NpzReader& archive, int32_t rows, int32_t cols,
                                   int64_t entries) {
  Matrix matrix{.rows = rows, .cols = cols};
  TG_ASSIGN_OR_RETURN(matrix.row_indices, Indices(archive, "row", entries, rows));
  TG_ASSIGN_OR_RETURN(matrix.columns, Indices(archive, "col", entries, cols));
  return matrix;
}

// `data` is [blocks, height, width].
absl::StatusOr<Matrix> Blocks(const NpzReader& archive, int32_t rows, int32_t cols,
                              const Array& data) {
  if (data.shape.size() != 3 || data.shape[1] == 0 || data.shape[2] == 0) {
    return Invalid("data is ", ShapeText(data.shape), ", not a list of blocks");
  }
  const int64_t height = data.shape[1], width = data.shape[2];
  TG_ASSIGN_OR_RETURN(Matrix blocks,
                      Compressed(archive, rows / height, cols / width, data.shape[0]));
  blocks = ToCoordinates(std::move(blocks));
  Matrix matrix{.rows = rows, .cols = cols};
  for (int64_t cell = 0; cell < data.size(); ++cell) {
    const int64_t block = cell / (height * width);
    matrix.row_indices.push_back(blocks.row_indices[block] * height + cell / width % height);
    matrix.columns.push_back(blocks.columns[block] * width + cell % width);
  }
  return matrix;
}

// data[d][j] is the entry (j - offsets[d], j). Leaves in `data` the cells inside the matrix.
absl::StatusOr<Matrix> Diagonals(const NpzReader& archive, int32_t rows, int32_t cols,
                                 Array& data) {
  TG_ASSIGN_OR_RETURN(const std::vector<int32_t> offsets, Integers(archive, "offsets"));
  if (data.shape.size() != 2 || data.shape[0] != std::ssize(offsets)) {
    return Invalid("data is ", ShapeText(data.shape), " for ", offsets.size(), " diagonals");
  }
  Matrix matrix{.rows = rows, .cols = cols};
  std::vector<int32_t> inside;
  for (int32_t cell = 0; cell < data.size(); ++cell) {
    const int64_t column = cell % data.shape[1], row = column - offsets[cell / data.shape[1]];
    if (row < 0 || row >= rows || column >= cols) continue;
    matrix.row_indices.push_back(row);
    matrix.columns.push_back(column);
    inside.push_back(cell);
  }
  data.shape = {data.size()};
  data = TakeRows(data, inside);
  return matrix;
}

Array Borrow(const std::vector<int32_t>& indices) {
  const std::string_view bytes(reinterpret_cast<const char*>(indices.data()), indices.size() * 4);
  return {DType::kInt32, {std::ssize(indices)}, Bytes(nullptr, bytes)};
}

}  // namespace

bool HoldsScipyMatrix(const NpzReader& archive) {
  return archive.Has("format") && archive.Has("shape") && archive.Has("data");
}

absl::StatusOr<Matrix> ParseScipyNpz(const NpzReader& archive) {
  if (!HoldsScipyMatrix(archive)) return Invalid("not a matrix saved by scipy.sparse.save_npz");
  TG_ASSIGN_OR_RETURN(const std::string layout, archive.GetString("format"));
  TG_ASSIGN_OR_RETURN(const Array shape_array, archive.Get("shape"));
  TG_ASSIGN_OR_RETURN(const std::vector<int64_t> shape, ToVector<int64_t>(shape_array));
  if (shape.size() != 2) return Invalid("a matrix has two axes, but this has ", shape.size());
  TG_RETURN_IF_ERROR(CheckExtent(shape[0], "rows"));
  TG_RETURN_IF_ERROR(CheckExtent(shape[1], "columns"));
  const int32_t rows = shape[0], cols = shape[1];
  TG_ASSIGN_OR_RETURN(Array data, archive.Get("data"));
  TG_RETURN_IF_ERROR(CheckExtent(data.size(), "entries"));

  Matrix matrix;
  if (layout == "csr") {
    TG_ASSIGN_OR_RETURN(matrix, Compressed(archive, rows, cols, data.size()));
  } else if (layout == "csc") {
    TG_ASSIGN_OR_RETURN(matrix, Compressed(archive, cols, rows, data.size()));
    matrix = Transpose(std::move(matrix));
  } else if (layout == "coo") {
    TG_ASSIGN_OR_RETURN(matrix, Coordinates(archive, rows, cols, data.size()));
  } else if (layout == "bsr") {
    TG_ASSIGN_OR_RETURN(matrix, Blocks(archive, rows, cols, data));
  } else if (layout == "dia") {
    TG_ASSIGN_OR_RETURN(matrix, Diagonals(archive, rows, cols, data));
  } else {
    return Invalid("unknown SciPy layout ", Quoted(layout));
  }
  TG_ASSIGN_OR_RETURN(matrix.values, ToMatrixValues(data));
  // The zeros that fill up a block or a diagonal are not edges.
  if (layout == "bsr" || layout == "dia") matrix = DropZeros(std::move(matrix));
  return matrix;
}

void AddScipyMatrix(const Matrix& matrix, NpzWriter& archive) {
  archive.AddString("format", matrix.compressed() ? "csr" : "coo");
  archive.Add("shape", Array::Of<int64_t>({matrix.rows, matrix.cols}));
  archive.Add("data",
              matrix.values ? *matrix.values : Array::Of(LargeVector(matrix.entries(), 1.F)));
  if (matrix.compressed()) {
    archive.Add("indptr", Borrow(matrix.offsets));
    archive.Add("indices", Borrow(matrix.columns));
  } else {
    archive.Add("row", Borrow(matrix.row_indices));
    archive.Add("col", Borrow(matrix.columns));
  }
}

}  // namespace tilegraph::formats
