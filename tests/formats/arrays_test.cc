#include <numeric>

#include "formats/arrays/file.h"
#include "formats/arrays/npy.h"
#include "formats/arrays/safetensors.h"
#include "formats/arrays/scipy.h"
#include "tests/formats/files.h"

namespace tilegraph::formats {
namespace {

using namespace std::string_literals;

auto Refused(std::string_view cause) {
  return FailsWith(absl::StatusCode::kInvalidArgument, cause);
}

Bytes Npy(const std::string& header, const std::string& data) {
  return Bytes::Of("\x93NUMPY\1\0"s + static_cast<char>(header.size()) + '\0' + header + data);
}

Bytes Safetensors(const std::string& header, const std::string& data) {
  return Bytes::Of(static_cast<char>(header.size()) + std::string(7, '\0') + header + data);
}

TEST(NpyTest, BigEndianInFortranOrder) {
  const Bytes file = Npy("{'descr': '>i2', 'fortran_order': True, 'shape': (2, 3), }",
                         "\0\1\0\4\0\2\0\5\0\3\1\0"s);
  EXPECT_EQ(TextOf(*ParseNpy(file)), "[2, 3] 1 2 3 4 5 256");
}

TEST(NpyTest, BrokenFiles) {
  const auto with = [](const std::string& type, const std::string& shape) {
    return ParseNpy(
        Npy("{'descr': '" + type + "', 'fortran_order': False, 'shape': " + shape + "}", "1234"));
  };
  EXPECT_OK(with("<f4", "()"));
  EXPECT_THAT(with("<f4", "(2,)"), Refused("takes 8 bytes, but there are 4"));
  EXPECT_THAT(with("<f4", "(-1,)"), Refused("out of range"));
  EXPECT_THAT(with("<f4", "(0, 4611686018427387904)"), Refused("out of range"));
  EXPECT_THAT(with("|O", "(1,)"), Refused("pickled"));
  EXPECT_THAT(ParseNpy(Bytes::Of("1,2,3"s)), Refused("not a NumPy"));
}

TEST(SafetensorsTest, RoundTrip) {
  const NamedArrays arrays = {{"a", Array::Of<float>({1, 2, 3})},
                              {"b", Array::Of<int64_t>({4}, {1, 1})}};
  ASSERT_OK_AND_ASSIGN(const NamedArrays read,
                       ParseSafetensors(Bytes::Of(*SerializeSafetensors(arrays))));
  EXPECT_EQ(TextOf(read.at("a")), "[3] 1 2 3");
  EXPECT_EQ(TextOf(read.at("b")), "[1, 1] 4");
}

TEST(SafetensorsTest, BrokenFiles) {
  const std::string tensor = R"({"dtype":"U8","shape":[2],"data_offsets":[0,2]})";
  EXPECT_THAT(ParseSafetensors(Safetensors(R"({"a":)" + tensor + "}", "1")), Refused("not within"));
  EXPECT_THAT(ParseSafetensors(Safetensors(R"({"a":)" + tensor + R"(,"b":)" + tensor + "}", "12")),
              Refused("overlap"));
  EXPECT_THAT(ParseSafetensors(Safetensors(R"({"a":3})", "")), Refused("tensor 'a'"));
}

TEST(ScipyTest, IndicesAreChecked) {
  const auto read = [](const Matrix& matrix) {
    NpzWriter archive;
    AddScipyMatrix(matrix, archive);
    EXPECT_OK(archive.Write(TempPath("a.npz")));
    return ParseScipyNpz(NpzReader::Open(ReadFile(TempPath("a.npz")).value()).value());
  };
  EXPECT_OK(read({2, 2, {0, 0, 0}}));
  EXPECT_THAT(read({2, 2, {0, 1, 2}, {}, {0, 2}}), Refused("indices[1] is 2, outside 0..1"));
  EXPECT_THAT(read({3, 2, {0, 2, 1, 2}, {}, {0, 1}}),
              Refused("indptr: the row pointers fall from 2 to 1"));
  EXPECT_THAT(read({2, 2, {}, {-1}, {0}}), Refused("row[0] is -1"));
}

TEST(NpzTest, LibzipAcceptsTheChecksumOfALargeMember) {
  std::vector<int32_t> values(1'300'001);
  std::iota(values.begin(), values.end(), 0);
  NpzWriter archive;
  archive.Add("large", Array::Of(values));
  archive.AddString("after", "text");
  ASSERT_OK(archive.Write(TempPath("a.npz")));
  ASSERT_OK_AND_ASSIGN(const NpzReader read, NpzReader::Open(ReadFile(TempPath("a.npz")).value()));
  ASSERT_OK_AND_ASSIGN(const Array large, read.Get("large"));
  EXPECT_TRUE(std::ranges::equal(large.elements<int32_t>(), values));
  EXPECT_EQ(read.GetString("after").value(), "text");
}

TEST(FileTest, GzipMembersAreJoinedAndTruncationIsNoticed) {
  const std::string member =
      "\x1f\x8b\x08\0\0\0\0\0\0\x03\x4b\x4c\x02\0\x6d\x48\x83\x9e\x02\0\0\0"s;
  EXPECT_EQ(ReadFile(FileWith(member + member))->view(), "abab");
  EXPECT_THAT(ReadFile(FileWith(member.substr(0, member.size() - 1))), Refused("cut short"));
}

TEST(FileTest, LargeFilesAreReadInBlocks) {
  std::string contents(20'000'001, 'x');
  for (size_t i = 0; i < contents.size(); i += 4093) contents[i] = static_cast<char>('a' + i % 23);
  EXPECT_TRUE(ReadFile(FileWith(contents))->view() == contents);
}

TEST(FileTest, AFailedWriteKeepsTheEarlierFile) {
  const std::string path = FileWith("earlier", "kept");
  const auto fail = [](std::ostream& out) {
    out << "half";
    return Invalid("no more");
  };
  EXPECT_THAT(WriteFile(path, fail), Refused("no more"));
  EXPECT_EQ(ReadFile(path)->view(), "earlier");
  EXPECT_THAT(WriteNpy("/dev/full", Array::Of<float>({1})),
              FailsWith(absl::StatusCode::kResourceExhausted, "/dev/full"));
}

}  // namespace
}  // namespace tilegraph::formats
