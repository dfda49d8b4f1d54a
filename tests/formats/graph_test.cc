#include "formats/graph.h"

#include <random>
#include <ranges>
#include <set>

#include "formats/arrays/file.h"
#include "formats/arrays/npy.h"
#include "formats/edge_list.h"
#include "tests/formats/files.h"

namespace tilegraph::formats {
namespace {

using namespace std::string_view_literals;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;

std::string Read(std::string_view contents, const GraphOptions& options = {}) {
  return EdgesOf(ReadGraph(FileWith(contents), options));
}

void ExpectRead(std::initializer_list<Case> cases) {
  for (const auto& [contents, edges] : cases) EXPECT_EQ(Read(contents), edges) << contents;
}

void ExpectRefused(std::initializer_list<Case> cases) {
  for (const auto& [contents, cause] : cases) {
    EXPECT_THAT(ReadGraph(FileWith(contents)), FailsWith(absl::StatusCode::kInvalidArgument, cause))
        << contents;
  }
}

TEST(EdgeListTest, OrdinaryFilesEqualTheirCleanTwin) {
  for (const std::string_view contents : std::initializer_list<std::string_view>{
           "0,1,0.5\n1,2,2\n",
           "0 1 0.5\n1 2 2",
           "0\t1\t0.5\r\n1\t2\t2\r\n",
           "0,1,0.5\r1,2,2\r",
           "  0   1\t.5\n\n   \n1\t\t2 +2e0 # a remark\n",
           "0|1|0.5\n1|2|2\n",
           "0, 1, 0.5,\n1, 2, 2,\n,,,\n",
           "0;1;0,5\n1;2;2\n",
           "0 1 0,5\n1 2 2\n",
           "0.0e+00 1.0e+00 5e-01\n1.0e+00 2.0e+00 2e+00\n",
           "\xef\xbb\xbfSOURCE,TARGET,WEIGHT\n0,1,0.5\n1,2,2\n",
           "\"from\",\"to\",\"weight\"\n\"0\",\"1\",\"0.5\"\n\"1\",\"2\",\"2\"\n",
           "weight,dst,src\n0.5,1,0\n2,2,1\n",
           "dst_ip,src_ip,weight\n1,0,0.5\n2,1,2\n",
           "toAcct,fromAcct,weight\n1,0,0.5\n2,1,2\n",
           "Receiver IBAN,Sender IBAN,weight\n1,0,0.5\n2,1,2\n",
           "total_store,fromage,weight\n0,1,0.5\n1,2,2\n",
           ",u,v,weight\n0,0,1,0.5\n1,1,2,2\n",
           "Id,time,from_account,to_account,Weight (kg)\n7,100,0,1,0.5\n8,200,1,2,2\n",
           "employee,manager,remarks,weight\n0,1,new,0.5\n1,2,,2\n",
           "employee,manager,weight\n0,1,0.5\n1,2,2\n",
           "Friends of the club\n\nsource,target,weight\n0,1,0.5\n1,2,2\n",
           "Friends,,\nExported,2024-01-31,\n,,\nwho,whom,weight\n0,1,0.5\n1,2,2\n",
           "Friends of the whole club\n\n0 1 0.5\n1 2 2\n",
           "sep=;\nsource;target;weight\n0;1;0.5\n1;2;2\n",
           "# ToNodeId\tFromNodeId\tWeight\n1\t0\t0.5\n%1\t1\t1\n2\t1\t2\n",
           "# edges from to\n0 1 0.5\n1 2 2\n",
           "source,target,weight\n0,1,0.5\nsource,target,weight\n1,2,2\n",
           "source,target,weight,note\n0,1,0.5,\"two\nlines, \"\"quoted\"\"\"\n1,2,2,\n",
           "0,1,0.5,1289241911.7\n1,2,2,1289241941.5\n",
           "\xff\xfe"
           "0\0,\0001\0,\0.\0005\0\n\0001\0,\0002\0,\0002\0"sv,
       }) {
    EXPECT_EQ(Read(contents), "0>1:0.5 1>2:2") << contents;
  }
}

TEST(EdgeListTest, TextIds) {
  ExpectRead({
      {"source,target\nNew York,\"Paris, TX\"\n", "New York>Paris, TX"},
      {"alice bob\nbob carol\n", "alice>bob bob>carol"},
      {"alice,bob,2\ncarol,dave,3\n", "alice>bob:2 carol>dave:3"},
      {"node1,node2\nalice,bob\n", "alice>bob"},
      {"user1,user2\nuser3,user4\n", "user1>user2 user3>user4"},
      {"u v\nv w\n", "u>v v>w"},
      {"a,b\nc,d\n", "a>b c>d"},
      {"My graph\nsource,target\nalice,bob\n", "alice>bob"},
      {"(555) 123,[7]\n[7],(555) 123\n", "(555) 123>[7] [7]>(555) 123"},
      {"007,7\n7,8\n", "007>7 7>8"},
      {"18446744073709551615,1\n1,2\n", "18446744073709551615>1 1>2"},
      {"source,target\n\"say \"\"hi\"\"\",Zoë\n", "say \"hi\">Zoë"},
      {"Route 66\tHighway 1\nHighway 1\tRoute 9\n", "Route 66>Highway 1 Highway 1>Route 9"},
  });
}

TEST(EdgeListTest, TimesAndLabelsAreNotWeights) {
  ExpectRead({
      {"0 1 1082040961\n1 2 1082155839\n", "0>1 1>2"},
      {"0,1,1700000000123\n1,2,1700000000456\n", "0>1 1>2"},
      {"0,1,20240131\n1,2,20231201\n", "0>1 1>2"},
      {"0,1,2024-01-31\n1,2,2024-02-01\n", "0>1 1>2"},
      {"source,target,timestamp\n0,1,5\n1,2,6\n", "0>1 1>2"},
      {"0 1 {}\n1 2 {}\n", "0>1 1>2"},
      {"0 1 cites\n1 2 cites\n", "0>1 1>2"},
  });
  std::string counter;
  for (int i = 0; i < 40; ++i) absl::StrAppend(&counter, i % 7, " ", i % 5, " ", i * 90, "\n");
  EXPECT_THAT(Read(counter), HasSubstr("column 3 keeps rising"));
}

TEST(EdgeListTest, BrokenAndAmbiguousFilesNameTheLineAndTheCause) {
  ExpectRefused({
      {"", "graph.csv: the file is empty"},
      {"source,target\n", "holds no edges"},
      {"1\n2\n", "needs two columns"},
      {"0,1\n\n1\n1,2\n", "line 3: expected 2 columns"},
      {"0 1\n1 2 0.5\n2 0\n", "line 2: expected 2 columns"},
      {"0\n0,1\n1,2\n", "line 1: expected 2 columns"},
      {"0,1\n1,\n", "line 2: column 2 is empty"},
      {"0,1,n/a\n1,2,0.5\n", "line 1: column 3 holds 'n/a'"},
      {"ann,bob,n/a\ncy,di,0.5\n", "line 1: column 3 holds 'n/a'"},
      {"from,to,weight\n0,1,nan\n", "line 2: column 3 ('weight') holds 'nan'"},
      {"from;to;weight\n0;1;1,234\n", "thousands separators"},
      {"from,to\n0,1\n1,NA\n1,2\n", "line 3: the id 'NA' is text among integers"},
      {"from,to\nid,id\n0,1\n1,2\n", "line 2: the id 'id'"},
      {"from,to\n0,1\n#N/A,2\n1,2\n", "line 3: the id '#N/A'"},
      {"from,to\n1.23457E+11,2\n", "lost digits"},
      {"0.5 0.25\n0.125 1.5\n", "has a fraction"},
      {"from,to\n\"ann,bob\ncy,di\n", "line 2: a quote is not closed"},
      {"from,to\nZo\xeb,bob\n", "line 2: the id 'Zo\\xeb' is not UTF-8"},
      {"from,to\n\x1b[31mann,bob\n", "control character"},
      {"from,to\n#python,#rust\nann,bob\n", "line 2: this could be a comment"},
      {"employee,manager\nann,bob\n", "pass --header or --no-header"},
      {"employee,manager\n", "pass --header or --no-header"},
      {"p,q,r\n0,1,2\n", "pass --source-column"},
      {"from,to,weight,value\n0,1,2,3\n", "could be the weights"},
      {"ann likes bob\nbob knows cy\nann knows cy\n", "pass --source-column"},
      {"0 1 2 3\n1 0 2 3\n", "4 columns and no header"},
      {"0 1 {'weight': 2}\n", "write_weighted_edgelist"},
      {"3 3 3\n1 1 2\n2 3 4\n3 1 5\n", "without its banner"},
      {"4 3\n0 1\n1 2\n2 3\n", "numbers of nodes and edges"},
      {"\"from\" \"to\"\n\"1\" 5 6\n\"2\" 6 7\n", "line 2: expected 2 columns"},
      {"Source,Target,Type\na,b,Undirected\nb,c,Undirectd\n", "line 3"},
      {"(0, 1)\n(1, 2)\n", "not a table"},
      {"[[0, 1], [1, 2]]", "not a table"},
      {"{\"src\":0,\"dst\":1}\n", "not a table"},
      {"<?xml version='1.0'?>\n<graphml/>\n", "not a table"},
      {"0 1 2 3 4\n1 2 3 4 0\n", "an edge_index as .npy"},
      {"\x80\x04\0\0"sv, "NUL byte"},
  });
}

TEST(EdgeListTest, WhatPandasAddsIsNoEdge) {
  std::string clean, indexed, floats = "0,1,2\n", accounts = "0,1\n", ring;
  for (int i = 0; i < 30; ++i) {
    const std::string edge = absl::StrCat(i * 7 % 13, ",", i * 5 % 17);
    absl::StrAppend(&clean, edge, "\n");
    absl::StrAppend(&indexed, i, ",", edge, "\n");
    absl::StrAppend(&floats, edge, ",1.0\n");
    absl::StrAppend(&accounts, "9000", edge, "\n");
    absl::StrAppend(&ring, i, ",", (i + 1) % 30, ",", i * 5 % 17, "\n");
  }
  EXPECT_EQ(Read(",0,1\n" + indexed), Read(clean));
  EXPECT_THAT(Read(indexed), HasSubstr("--source-column 2 --target-column 3"));
  EXPECT_EQ(Read(indexed, {{.source_column = "2", .target_column = "3"}}), Read(clean));
  EXPECT_THAT(Read(floats), HasSubstr("--header or --no-header"));
  EXPECT_THAT(Read(accounts), HasSubstr("--header or --no-header"));
  EXPECT_EQ(Read(floats, {{{.header = true}}}), Read(clean));
  EXPECT_THAT(Read(ring), HasSubstr("29>0:9"));
}

TEST(EdgeListTest, OptionsSettleWhatTheFileLeavesOpen) {
  const auto with = [](auto change) {
    GraphOptions options;
    change(options.edges);
    return options;
  };
  EXPECT_EQ(
      Read("p,q,r\n0,1,2\n", {{.source_column = "Q", .target_column = "1", .weight_column = "r"}}),
      "1>0:2");
  EXPECT_EQ(Read("0,1,5\n", {{.weight_column = kNoColumn}}), "0>1");
  EXPECT_EQ(Read("0,1,20240131\n", {{.weight_column = "3"}}), "0>1:2.02401e+07");
  EXPECT_THAT(Read("p,q\n0,1\n", {{.weight_column = "w"}}), HasSubstr("no column 'w'"));
  EXPECT_EQ(Read("boss,clerk\nann,bob\n", with([](auto& o) { o.header = true; })), "ann>bob");
  EXPECT_EQ(Read("ann,bob\ncy,di\n", with([](auto& o) { o.header = false; })), "ann>bob cy>di");
  EXPECT_EQ(Read("from,to\n#a,#b\n", with([](auto& o) { o.comment = "none"; })), "#a>#b");
  EXPECT_EQ(Read("1,2\n2,NA\n", with([](auto& o) { o.text_ids = true; })), "1>2 2>NA");
}

TEST(EdgeListTest, Direction) {
  const GraphOptions undirected{{.undirected = true}};
  EXPECT_EQ(Read("0,1\n1,0\n1,2\n2,2\n", undirected), "0>1 1>0 1>2 2>2 2>1");
  EXPECT_EQ(Read("0,1,2\n0,1,3\n1,0,2\n", undirected), "0>1:2 0>1:3 1>0:2 1>0:3");
  EXPECT_EQ(Read("% sym unweighted\n1 2\n2 1\n2 2\n"), "1>2 2>1 2>2 2>1 1>2");
  EXPECT_EQ(Read("% sym unweighted\n1 2\n", undirected), "1>2 2>1");
  EXPECT_EQ(Read("Source,Target,Type\na,b,Undirected\nb,c,directed\n"), "a>b b>c b>a");
  EXPECT_EQ(Read("Source,Target,Type\na,b,transfer\n"), "a>b");
  EXPECT_THAT(Read("0,1\n", {.rows = Rows::kSources}), HasSubstr("--rows is for matrices"));
}

TEST(EdgeListTest, IdsAreRowNumbersUnlessTheyCannotBe) {
  ASSERT_OK_AND_ASSIGN(Graph graph, ReadGraph(FileWith("1,2\n2,5\n")));
  EXPECT_EQ(graph.matrix.rows, 6);
  EXPECT_FALSE(graph.names);
  ASSERT_OK_AND_ASSIGN(graph, ReadGraph(FileWith("6,2\n2,1\n")));
  EXPECT_EQ(graph.names, NodeIds(std::vector<int64_t>{1, 2, 6}));
  EXPECT_THAT(graph.understood, Contains(HasSubstr("sorted order")));
  ASSERT_OK_AND_ASSIGN(graph, ReadGraph(FileWith("-9223372036854775808,9223372036854775807\n")));
  EXPECT_EQ(graph.names, NodeIds(std::vector<int64_t>{INT64_MIN, INT64_MAX}));
  ASSERT_OK_AND_ASSIGN(graph, ReadGraph(FileWith("6,2\n"), {.num_nodes = 10}));
  EXPECT_EQ(graph.matrix.rows, 10);
  EXPECT_FALSE(graph.names);
  EXPECT_THAT(Read("0,3\n", {.num_nodes = 3}), HasSubstr("ids run from 0 to 3"));
}

TEST(EdgeListTest, BipartiteColumnsAreNumberedSeparately) {
  ASSERT_OK_AND_ASSIGN(
      Graph graph, ReadGraph(FileWith("user,item\n0,pen\n2,ink\n1,pen\n"), {.bipartite = true}));
  EXPECT_EQ(EdgesOf(graph), "0>pen 2>ink 1>pen");
  EXPECT_EQ(std::pair(graph.matrix.rows, graph.matrix.cols), std::pair(3, 2));
  ASSERT_OK_AND_ASSIGN(graph, ReadGraph(FileWith("% bip unweighted\n1 1\n")));
  EXPECT_TRUE(graph.bipartite);
}

TEST(EdgeListTest, EdgeIndex) {
  const std::string path = TempPath("edges.npy");
  ASSERT_OK(WriteNpy(path, Array::Of<int64_t>({0, 1, 2, 1, 2, 2}, {2, 3})));
  EXPECT_EQ(EdgesOf(ReadGraph(path)), "0>1 1>2 2>2");
  ASSERT_OK(WriteNpy(path, Array::Of<int32_t>({0, 1, 2, 1, 2, 2}, {3, 2})));
  EXPECT_EQ(EdgesOf(ReadGraph(path)), "0>1 2>1 2>2");
  ASSERT_OK(WriteNpy(path, Array::Of<float>({0, 1, 2, 1, 2.5, 2}, {2, 3})));
  EXPECT_THAT(EdgesOf(ReadGraph(path)), HasSubstr("2.5"));
  ASSERT_OK(WriteNpy(path, Array::Of<float>({0, 3, 0, 0}, {2, 2})));
  EXPECT_EQ(EdgesOf(ReadGraph(path)), "1>0:3");
  ASSERT_OK(WriteNpy(path, Array::Of<int64_t>({0, 1, 1, 2}, {2, 2})));
  EXPECT_EQ(EdgesOf(ReadGraph(path)), "0>1 1>2");
  ASSERT_OK(WriteNpy(path, Array::Of<int64_t>({0, 1, 2, 3}, {2, 2})));
  EXPECT_THAT(EdgesOf(ReadGraph(path)), HasSubstr("in each row or in each column"));
}

TEST(EdgeListTest, UpdatesKeepTheirIds) {
  ASSERT_OK_AND_ASSIGN(EdgeList list, ReadEdgeList(FileWith("ann,bob\ncy,di\n")));
  EXPECT_EQ(list.sources, NodeIds(std::vector<std::string>{"ann", "cy"}));
  ASSERT_OK_AND_ASSIGN(list,
                       ReadEdgeList(FileWith("900,7,2\n7,900,2\n7,8,3\n"), {.undirected = true}));
  EXPECT_EQ(list.sources, NodeIds(std::vector<int64_t>{900, 7, 7, 8}));
  EXPECT_EQ(list.targets, NodeIds(std::vector<int64_t>{7, 900, 8, 7}));
  EXPECT_EQ(TextOf(*list.weights), "[4] 2 2 3 3");
}

TEST(EdgeListTest, FilesOfManyChunks) {
  constexpr int kRows = 120'000;
  std::string contents = "source,target,note\n";
  for (int i = 0; i < kRows; ++i)
    absl::StrAppend(&contents, i, ",", i / 2, ",\"x\n1,2,3\n4,5,6\"\n");
  ASSERT_OK_AND_ASSIGN(const Graph graph, ReadGraph(FileWith(contents)));
  ASSERT_EQ(graph.matrix.entries(), kRows);
  for (int i = 0; i < kRows; i += 997) {
    EXPECT_EQ(std::pair(graph.matrix.columns[i], graph.matrix.row_indices[i]), std::pair(i, i / 2));
  }
  std::string gaps;
  for (int i = 0; i < 2 * kRows; ++i) absl::StrAppend(&gaps, i, " ", i / 2, " 0.5\n\n# note\n");
  ASSERT_OK_AND_ASSIGN(const Graph sparse, ReadGraph(FileWith(gaps)));
  ASSERT_EQ(sparse.matrix.entries(), 2 * kRows);
  EXPECT_TRUE(std::ranges::equal(sparse.matrix.columns, std::views::iota(0, 2 * kRows)));
  EXPECT_EQ(std::ranges::count(sparse.matrix.values->elements<double>(), 0.5), 2 * kRows);
  EXPECT_THAT(Read(contents + "1,oops,\n"), HasSubstr(absl::StrCat("line ", 3 * kRows + 2, ":")));
}

std::string Market(std::string_view kind, std::string_view body) {
  return absl::StrCat("%%MatrixMarket matrix ", kind, "\n", body);
}

TEST(MatrixMarketTest, FieldsAndSymmetries) {
  ExpectRead({
      {Market("coordinate real general", "2 3 2\r\n1 3 1D1\r\n% note\n2 1 -.5"), "2>0:10 0>1:-0.5"},
      {Market("coordinate pattern general", "2 2 3\n1 2\n2 1\n1 2\n"), "1>0:2 0>1:1"},
      {Market("coordinate integer symmetric", "2 2 2\n1 2 3\n2 2 4\n"), "0>1:3 1>1:4 1>0:3"},
      {Market("coordinate real skew-symmetric", "2 2 1\n2 1 3\n"), "0>1:3 1>0:-3"},
      {Market("array real general", "2 2\n1\n2\n0\n4\n"), "0>0:1 0>1:2 1>1:4"},
      {Market("array real symmetric", "2 2\n1\n2\n3\n"), "0>0:1 0>1:2 1>1:3 1>0:2"},
      {Market("array real skew-symmetric", "2 2\n2\n"), "0>1:2 1>0:-2"},
      {"\xef\xbb\xbf\n% MatrixMarket MATRIX Coordinate Pattern\n2 2 1\n1 2\n", "1>0"},
  });
  ASSERT_OK_AND_ASSIGN(
      const Graph graph,
      ReadGraph(FileWith(Market("coordinate complex hermitian", "2 2 1\n2 1 3 4\n"))));
  using C = std::complex<double>;
  EXPECT_THAT(*ToVector<C>(*graph.matrix.values), ElementsAre(C(3, 4), C(3, -4)));
}

TEST(MatrixMarketTest, BrokenFiles) {
  ExpectRefused({
      {Market("coordinate reel general", "1 1 0\n"),
       "line 1: the banner has the unknown word 'reel'"},
      {Market("coordinate real general", "2 2\n"), "line 2: expected the numbers of rows"},
      {Market("coordinate real symmetric", "2 3 0\n"), "cannot be 2 × 3"},
      {Market("coordinate real general", "2 2 1\n0 1 1\n"), "line 3: the row '0' is outside 1..2"},
      {Market("coordinate real general", "2 2 1\n1 1 1,5\n"), "line 3: '1,5' is not a number"},
      {Market("coordinate pattern general", "2 2 1\n1 1 5\n"), "line 3: the banner calls for 2"},
      {Market("coordinate real general", "2 2 1\n1 1 1\n2 2 1\n"), "line 4: more than the 1"},
      {Market("coordinate real general", "2 2 2000000000\n1 1 1\n"), "ends after 1 of its"},
      {Market("coordinate real general", "9000000000 2 0\n"), "rows is 9000000000"},
  });
}

TEST(MatrixMarketTest, RowsSayWhichWayEdgesGo) {
  const std::string path = FileWith(Market("coordinate pattern general", "2 2 1\n1 2\n"));
  EXPECT_FALSE(ReadGraph(path)->oriented);
  EXPECT_TRUE(ReadGraph(path, {.rows = Rows::kTargets})->oriented);
  EXPECT_EQ(EdgesOf(ReadGraph(path, {.rows = Rows::kTargets})), "1>0");
  EXPECT_EQ(EdgesOf(ReadGraph(path, {.rows = Rows::kSources})), "0>1");
}

TEST(MatrixMarketTest, RepeatsAddUpInAFileOfManyChunks) {
  constexpr int kLines = 600'000, kSide = 300;
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  std::vector<double> sums(kSide * kSide);
  std::string body = absl::StrCat(kSide, " ", kSide, " ", kLines, "\n");
  for (int i = 0; i < kLines; ++i) {
    const int cell = random() % sums.size(), value = 1 + random() % 9;
    sums[cell] += value;
    absl::StrAppend(&body, cell / kSide + 1, " ", cell % kSide + 1, " ", value, "\n");
  }
  ASSERT_OK_AND_ASSIGN(const Graph graph,
                       ReadGraph(FileWith(Market("coordinate real general", body))));
  std::vector<double> found(sums.size());
  for (int64_t i = 0; i < graph.matrix.entries(); ++i) {
    found[graph.matrix.row_indices[i] * kSide + graph.matrix.columns[i]] =
        graph.matrix.values->elements<double>()[i];
  }
  EXPECT_TRUE(found == sums);
  EXPECT_EQ(graph.matrix.entries(), std::ssize(sums) - std::ranges::count(sums, 0));
}

TEST(WriteGraphTest, ManyNamedEdgesAreNumberedInOrderAndWrittenAsTheyWereRead) {
  std::mt19937 random(2);  // NOLINT(bugprone-random-generator-seed)
  std::set<std::string> names;
  const auto draw = [&] { return *names.insert(absl::StrCat("n", random() % 20'000)).first; };
  std::string contents = "source,target\n";
  for (int i = 0; i < 750'000; ++i) absl::StrAppend(&contents, draw(), ",", draw(), "\n");
  ASSERT_OK_AND_ASSIGN(const Graph graph, ReadGraph(FileWith(contents)));
  EXPECT_TRUE(std::ranges::equal(std::get<1>(*graph.names), names));
  ASSERT_OK(WriteGraph(TempPath("named.csv"), graph));
  EXPECT_TRUE(ReadFile(TempPath("named.csv"))->view() == contents);
  EXPECT_THAT(Read(contents + "n1,n\a\n"), HasSubstr("line 750002: the id"));
}

TEST(WriteGraphTest, MatrixMarketKeepsEmptyRowsAndEveryDigit) {
  const Graph graph{
      .matrix = {5, 2, {0, 0, 2, 2, 3, 3}, {}, {0, 1, 1}, Array::Of<float>({0.1F, -2, 3})}};
  ASSERT_OK(WriteGraph(TempPath("gaps.mtx"), graph));
  EXPECT_EQ(ReadFile(TempPath("gaps.mtx"))->view(),
            "%%MatrixMarket matrix coordinate real general\n5 2 3\n"
            "2 1 0.10000000149011612\n2 2 -2\n4 2 3\n");
}

TEST(WriteGraphTest, SavedGraphsComeBack) {
  const Graph graph{.matrix = {3, 3, {0, 1, 3, 3}, {}, {1, 2, 2}, Array::Of<double>({0.1, 2, 3})},
                    .oriented = true,
                    .names = std::vector<std::string>{"#a, \"b\"", "'=c", "=SUM(1)"},
                    .features = Array::Of<float>({1, 2, 3}, {3, 1})};
  for (const char* name : {"saved.npz", "saved.csv", "saved.mtx"}) {
    ASSERT_OK(WriteGraph(TempPath(name), graph));
  }
  ASSERT_OK_AND_ASSIGN(const Graph archive, ReadGraph(TempPath("saved.npz")));
  EXPECT_EQ(EdgesOf(archive), EdgesOf(graph));
  EXPECT_TRUE(archive.oriented);
  EXPECT_EQ(TextOf(*archive.features), "[3, 1] 1 2 3");
  EXPECT_EQ(EdgesOf(ReadGraph(TempPath("saved.csv"))), EdgesOf(graph));
  EXPECT_EQ(EdgesOf(ReadGraph(TempPath("saved.mtx"))), "1>0:0.1 2>1:5");
  EXPECT_THAT(WriteGraph(TempPath("saved.xls"), graph),
              FailsWith(absl::StatusCode::kInvalidArgument, ".npz, .mtx or .csv"));
}

}  // namespace
}  // namespace tilegraph::formats
