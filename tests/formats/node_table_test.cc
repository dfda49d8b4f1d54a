#include "formats/node_table.h"

#include <sstream>

#include "formats/csv_writer.h"
#include "formats/node_list.h"
#include "formats/node_order.h"
#include "tests/formats/files.h"

namespace tilegraph::formats {
namespace {

using testing::HasSubstr;

// "a b: [2, 1] 1 2"
std::string Show(const absl::StatusOr<NodeTable>& table) {
  if (!table.ok()) return std::string(table.status().message());
  std::vector<std::string> ids;
  for (int64_t i = 0; table->ids && i < CountOf(*table->ids); ++i) {
    ids.push_back(IdText(*table->ids, i));
  }
  return absl::StrCat(absl::StrJoin(ids, " "), ids.empty() ? "" : ": ", TextOf(table->values));
}

std::string Features(std::string_view contents, const NodeTableOptions& options = {}) {
  return Show(ReadFeatures(FileWith(contents, "x.csv"), options));
}

// The features of the graph, or the error.
std::string Joined(std::string_view edges, std::string_view features, GraphOptions options = {}) {
  options.features_path = FileWith(features, "x.csv");
  const absl::StatusOr<Graph> graph = ReadGraph(FileWith(edges), options);
  return graph.ok() ? TextOf(*graph->features) : std::string(graph.status().message());
}

TEST(NodeTableTest, FindsTheIdsAndTheNumbers) {
  for (const auto& [contents, expected] : std::initializer_list<Case>{
           {"0.5,2\n3,4\n", "[2, 2] 0.5 2 3 4"},
           {"0.5\n3\n", "[2, 1] 0.5 3"},
           {"age,paid\n0.5,TRUE\n3,false\n", "[2, 2] 0.5 1 3 0"},
           {"id,f\n7,0.5\n5,3\n", "7 5: [2, 1] 0.5 3"},
           {"f;Node ID\n0,5;7\n3;5\n", "7 5: [2, 1] 0.5 3"},
           {"paper_id,f,label,note\n7,0.5,1,x\n5,3,0,y\n", "7 5: [2, 1] 0.5 3"},
           {"id,x,y\n7,1,2\n", "7: [1, 2] 1 2"},
           {"ann 0.5\nbob 3\n", "ann bob: [2, 1] 0.5 3"},
           {",0,1\n7,1,2\n5,3,4\n", "7 5: [2, 2] 1 2 3 4"},
           {",id,f\n0,7,0.5\n1,5,3\n", "7 5: [2, 1] 0.5 3"},
           {"id,0,1\nann,1,2\n", "ann: [1, 2] 1 2"},
           {"0,1,2\n0.5,2,3\n", "[1, 3] 0.5 2 3"},
           {"f0,f1\n0,5\n1,6\n2,7\n", "[3, 2] 0 5 1 6 2 7"},
       }) {
    EXPECT_EQ(Features(contents), expected) << contents;
  }
}

TEST(NodeTableTest, RefusesWhatIsBrokenOrAmbiguous) {
  for (const auto& [contents, cause] : std::initializer_list<Case>{
           {"id,f\n7,1\n7,2\n", "x.csv: line 3: the id 7 is on line 2 too"},
           {"id,f,g\n7,1,\n8,2,3\n", "line 2: column 3 ('g') is empty"},
           {"id,f,g\n7,1,$5\n", "holds '$5'"},
           {"id,f\nann,1\nbob,2\nTotal,3\n", "line 4: the id 'Total'"},
           {"1,0.5\n3,0.5\n2,0.5\n", "pass --id-column 1 or --id-column none"},
           {"0,1,2\n3,4,5\n", "pass --table-header or --no-table-header"},
           {"age,mass\n,kg\n31,70\n45,80\n", "line 2: column 1 ('age') is empty"},
           {"id,f\n", "no rows"},
       }) {
    EXPECT_THAT(Features(contents), HasSubstr(cause)) << contents;
  }
}

TEST(NodeTableTest, OptionsPickColumns) {
  EXPECT_EQ(Features("7,1,2,3,x\n", {.id_column = "1", .columns = {"4", "2-3"}}),
            "7: [1, 3] 3 1 2");
  EXPECT_EQ(Features("id,f\n7,1\n", {.id_column = kNoColumn}), "[1, 2] 7 1");
}

TEST(NodeTableTest, TargetsAreTheLabelAndKeepTheirKind) {
  ASSERT_OK_AND_ASSIGN(NodeTable table, ReadTargets(FileWith("id,f,label\n7,0.5,2\n5,1,0\n")));
  EXPECT_EQ(Show(table), "7 5: [2] 2 0");
  EXPECT_EQ(table.values.dtype, DType::kInt64);
  ASSERT_OK_AND_ASSIGN(table, ReadTargets(FileWith("price\n0.1\n2\n")));
  EXPECT_EQ(table.values.elements<double>()[0], 0.1);
}

TEST(NodeTableTest, TargetsBesideIdsOfAnUnknownNameAreNotTakenByPosition) {
  for (const char* contents : {"card,label\n1,5\n0,6\n", ",card,label\n0,1,5\n1,0,6\n"}) {
    const std::string path = FileWith(contents);
    EXPECT_THAT(Show(ReadTargets(path)), HasSubstr("('card') could be node ids"));
    EXPECT_EQ(Show(ReadTargets(path, {.id_column = "card"})), "1 0: [2] 5 6");
  }
}

std::string Listed(std::string_view contents) {
  const absl::StatusOr<NodeList> list = ReadNodeList(FileWith(contents, "nodes.csv"));
  if (!list.ok()) return std::string(list.status().message());
  if (const Array* mask = std::get_if<Array>(&*list)) return "mask " + TextOf(*mask);
  return std::visit([](const auto& ids) { return absl::StrJoin(ids, "|"); }, std::get<0>(*list));
}

TEST(NodeListTest, LinesTablesAndMasks) {
  for (const auto& [contents, expected] : std::initializer_list<Case>{
           {"17\n3\n17\n", "17|3|17"},
           {"1.7e+01\n3.0\n", "17|3"},
           {"id\n17\n3\n", "17|3"},
           {"Account ID\r\n17\r\n3\r\n", "17|3"},
           {",account_id,amount\n0,17,2.5\n1,3,1\n", "17|3"},
           {"id\nann\n\"Lee, Bo\"\nNew York\n", "ann|Lee, Bo|New York"},
           {"Paris, TX\nname\n007\n", "Paris, TX|name|007"},
           {"user 1\nuser 2\n", "user 1|user 2"},
           {"id\n", ""},
           {"1\n0\n", "1|0"},
           {"1\n0\n1\n", "mask [3] 1 0 1"},
       }) {
    EXPECT_EQ(Listed(contents), expected) << contents;
  }
  EXPECT_THAT(Listed("suspect\n17\n3\n4\n"), HasSubstr("line 1: the id 'suspect'"));
  EXPECT_THAT(Listed("user_id,item_id\n17,3\n"), HasSubstr("several columns"));
}

TEST(JoinTest, ByIdInAnyOrder) {
  EXPECT_EQ(Joined("b,a\na,b\n", "id,f\nc,3\nb,2\na,1\n"), "[3, 1] 1 2 3");
  EXPECT_EQ(Joined("900,70\n", "id,f\n900,2\n70,1\n"), "[2, 1] 1 2");
  EXPECT_EQ(Joined("1,2\n", "id,f\n2,6\n1,5\n"), "[3, 1] 0 5 6");
  EXPECT_EQ(Joined("user,item\nann,pen\n", "id,f\npen,2\nann,1\n", {.bipartite = true}),
            "[2, 1] 1 2");
  EXPECT_THAT(Joined("b,a\na,b\n", "id,f\na,1\n"), HasSubstr("the node 'b' has no row"));
  EXPECT_THAT(Joined("0,0\n", "id,f\n0,1\n", {.bipartite = true}), HasSubstr("share ids"));
}

TEST(JoinTest, OntoAMatrix) {
  constexpr char kMatrix[] = "%%MatrixMarket matrix coordinate pattern general\n2 2 1\n1 2\n";
  EXPECT_THAT(Joined(kMatrix, "id,f\n2,6\n1,5\n"), HasSubstr("--first-id"));
  EXPECT_EQ(Joined(kMatrix, "id,f\n2,6\n1,5\n", {.first_id = 1}), "[2, 1] 5 6");
}

TEST(JoinTest, ByPosition) {
  EXPECT_EQ(Joined("0,4\n", "5\n6\n7\n8\n9\n4\n"), "[6, 1] 5 6 7 8 9 4");
  EXPECT_THAT(Joined("1,2\n", "5\n6\n"), HasSubstr("pass --first-id 1"));
  EXPECT_EQ(Joined("1,2\n", "5\n6\n", {.first_id = 1}), "[2, 1] 5 6");
  EXPECT_THAT(Joined("900,70\n", "5\n6\n"), HasSubstr("id column"));
  EXPECT_THAT(Joined("b,a\na,b\n", "5\n6\n"), HasSubstr("id column"));
  EXPECT_EQ(Joined("1,0\n", "5\n6\n7\n", {.bipartite = true}), "[3, 1] 5 6 7");
  EXPECT_THAT(Joined("0,0\n", "5\n6\n7\n", {.bipartite = true}), HasSubstr("--num-nodes"));
}

TEST(JoinTest, OntoAResidentGraph) {
  const NodeTable table{std::vector<int64_t>{1, 0}, Array::Of<float>({5, 6}, {2, 1})};
  EXPECT_EQ(TextOf(*InNodeOrder(table, 2, std::nullopt)), "[2, 1] 6 5");
  EXPECT_EQ(TextOf(*InNodeOrder(table, 2, std::vector<std::string>{"1", "0"})), "[2, 1] 5 6");
  constexpr auto kInvalid = absl::StatusCode::kInvalidArgument;
  EXPECT_THAT(InNodeOrder(table, 3, std::nullopt), FailsWith(kInvalid, "no row for the node 2"));
  EXPECT_THAT(InNodeOrder(table, 1, std::nullopt), FailsWith(kInvalid, "has no node 1"));
}

TEST(CsvWriterTest, NamesStayTextAndValuesComeBack) {
  const NodeIds ids = std::vector<std::string>{"=1+1", "a,\"b\""};
  std::ostringstream out;
  ASSERT_OK(WriteCsv(out, ids, Array::Of<float>({0.1f, -2, 1e-20f, 3}, {2, 2})));
  EXPECT_EQ(out.str(), "node,y0,y1\n'=1+1,0.1,-2\n\"a,\"\"b\"\"\",1e-20,3\n");
  EXPECT_EQ(Features(out.str()), "=1+1 a,\"b\": [2, 2] 0.1 -2 1e-20 3");
}

}  // namespace
}  // namespace tilegraph::formats
