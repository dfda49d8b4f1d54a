#include <complex>
#include <sstream>

#include "formats/matrix_market.h"
#include "tests/support/status.h"

namespace tilegraph::formats {
namespace {

// Rows 1, 4, 7... have 0 to 6 entries, and the others none.
Matrix WithGaps(int32_t rows) {
  Matrix matrix{.rows = rows, .cols = 7, .offsets = {0}};
  for (int32_t row = 0; row < rows; ++row) {
    for (int32_t col = 0; row % 3 == 1 && col < row % 7; ++col) matrix.columns.push_back(col);
    matrix.offsets.push_back(matrix.entries());
  }
  return matrix;
}

TEST(MatrixMarketWriterTest, AFileOfManyPartsReadsBackExactly) {
  Matrix matrix = WithGaps(200'000);
  std::vector<std::complex<float>> values;
  values.reserve(matrix.entries());
  for (int64_t i = 0; i < matrix.entries(); ++i) values.emplace_back(i / 7.0F, -1e-30F / (i + 1));
  matrix.values = Array::Of(values);
  for (const Matrix& form : {matrix, ToCoordinates(matrix)}) {
    std::ostringstream out;
    ASSERT_OK(WriteMatrixMarket(out, form));
    ASSERT_OK_AND_ASSIGN(const Matrix read, ParseMatrixMarket(out.view()));
    EXPECT_TRUE(read.row_indices == RowIndicesOf(matrix));
    EXPECT_TRUE(read.columns == matrix.columns);
    EXPECT_TRUE(std::ranges::equal(read.values.value().elements<std::complex<double>>(), values, {},
                                   {}, [](auto value) { return std::complex<double>(value); }));
  }
}

}  // namespace
}  // namespace tilegraph::formats
