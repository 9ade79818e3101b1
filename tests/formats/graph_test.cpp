#include "formats/graph.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include "base/files.hpp"
#include "base/numbers.hpp"
#include "formats/lines.hpp"
#include "problem/support.hpp"

namespace warpfold {
namespace {

using testing::ElementsAre;

// Messages quote the path, so the tests work in the file's own folder.
Graph parse(const std::string& text, const GraphOptions& options = {},
            const std::string& name = "g") {
  namespace fs = std::filesystem;
  const struct Scratch {
    fs::path before = fs::current_path();
    fs::path folder = testing::TempDir() + "graph-text-" + std::to_string(getpid());
    ~Scratch() {
      fs::current_path(before);
      fs::remove_all(folder);
    }
  } scratch;
  fs::create_directory(scratch.folder);
  fs::current_path(scratch.folder);
  write_file(name, text);
  return read_graph(name, options);
}

// "0>1 2>3", or with values "0>1:0.5".
std::string edges_of(const std::string& text, const GraphOptions& options = {}) {
  const Graph graph = parse(text, options);
  std::string edges;
  for (std::int64_t e = 0; e < graph.edges(); ++e) {
    edges += fmt::format("{}{}>{}", e > 0 ? " " : "", graph.rows[e], graph.columns[e]);
    if (graph.values) edges += fmt::format(":{}", graph.values->at(e));
  }
  return edges;
}

using Cases = std::vector<std::pair<std::string, std::string>>;

Graph matrix(const std::string& text) { return parse("%%MatrixMarket matrix " + text); }

TEST(Graph, ReadsAnEdgeListHoweverItWasSaved) {
  for (const char* text : {
           "0 4\n2 1\n2 1\n",
           "# From To\n0\t4\n% more\n\n  2 \t 1  # why\n2\t1",
           "\xEF\xBB\xBFsource,target\r\n0,4\r\n2, 1\r\n2,1,\r\n,\r\n",
           "\"node 1\";\"node 2\"\r\"0\";\"4\"\r2;1\r2 ; 1\r",
           "0.0e+00 4.0e+00\n2.0e+00 1.0e+00\n2.0 1.0\n",
           ",a,b\n0,0,4\n1,2,1\n2,2,1\n",
           "id,Target,Source\n7,4,0\n8,1,2\n9,1,2\n",
           ",0,1\n0,0,4\n1,2,1\n2,2,1\n",
           "\t0\t\t4\n2 1# why, or \"why not\n2\t1\t\n",
           "source,target\n0 4\n2 1\n2 1\n",
           "Roads, as of 2024\nthe 5\" map\n\nTarget Node|Source Node\n4|0\n1|2\n1|2\n",
           "# Nodes: 5 Edges: 3\n# ToNodeId\tFromNodeId\n4\t0\n1\t2\n1\t2\n",
           "#,source,target\n1,0,4\n2,2,1\n3,2,1\n",
           "0 4 {}\n2 1 {}\n2 1 {}\n",
       }) {
    SCOPED_TRACE(text);
    const Graph graph = parse(text);
    EXPECT_THAT(graph.rows, ElementsAre(0, 2, 2));
    EXPECT_THAT(graph.columns, ElementsAre(4, 1, 1));
    EXPECT_EQ(graph.row_count, 5);
    EXPECT_FALSE(graph.values);
  }
  EXPECT_THAT(*parse("a,b,w\n0,1,.5\n1,0,-2e1\n").values, ElementsAre(0.5, -20));
  EXPECT_THAT(*parse("weight,src,dst,day\n7,0,1,mon\n").values, ElementsAre(7));
  EXPECT_EQ(parse("source,target\n").edges(), 0);
}

TEST(Graph, TakesColumnsByTheirNames) {
  for (const auto& [text, edges] : Cases{
           {"id,source,target,note\n0,2,3,\n", "2>3"},
           {"target,source,weight,note\n0,1,0.5,\n", "1>0:0.5"},
           {"target,source,weight,note\n0,1,0.5,a\n2,3,4,\n5,6,7\n", "1>0:0.5 3>2:4 6>5:7"},
           {"source,target,timestamp\n0,1,1700000000\n", "0>1"},
           {"# src dst timestamp\n0 1 7\n", "0>1"},
           {"source,target,type,edge_weight\n0,1,a,0.5\n", "0>1:0.5"},
           {"edge_id,src_id,dst_id\n0,2,3\n", "2>3"},
           {"row,source,target,weight\n1,2,3,4\n", "2>3:4"},
           {"node_2,node_1\n0,1\n", "1>0"},
           {"source,target,colour\n0,1,red\n", "0>1"},
           {"src\tnote\tdst\tw\n0\t\t1\t2\n3\ta b, c\t4\t5\n", "0>1:2 3>4:5"},
           {"src,note,dst,w\n0,\"a,\n# \"\"b\"\"\",1,2\n3,50% of #4,4,5 # c, d\n", "0>1:2 3>4:5"},
           {"src;dst;weight\n0;1;1,500\n1;2;0,25\n", "0>1:1.5 1>2:0.25"},
           {"0;1;1.234,5\n1;2;-1\u00A0000\n", "0>1:1234.5 1>2:-1000"},
           {"0,1,\"1,234,567.5\"\n1,2,0.5\n", "0>1:1234567.5 1>2:0.5"},
           {"Source,Target,Type,Weight\n0,1,Undirected,2\n1,2,Directed,3\n", "0>1:2 1>2:3 1>0:2"},
           {"0 1 {'kind': 'a b', 'weight': 0.5}\n1 2 {'weight': 2}\n", "0>1:0.5 1>2:2"},
           {"0,1,{'weight': 0.5, 'kind': 1}\n", "0>1:0.5"},
       }) {
    EXPECT_EQ(edges_of(text), edges) << text;
  }
}

TEST(Graph, ListsTheColumnsWhereItWouldHaveToGuess) {
  for (const auto& [text, message] : Cases{
           {"a,b,c\n0,1,2\n",
            "g:1: it is not clear which columns are the ends of an edge; the columns are 'a', 'b', "
            "'c'"},
           {"user,weight\n0,1\n", "the ends of an edge"},
           {"target,user\n0,1\n", "the ends of an edge"},
           {"source,src,target\n0,1,2\n", "the ends of an edge"},
           {"row,col,from,to\n0,1,2,3\n", "the ends of an edge"},
           {"0 1 2 3\n", "the file has 4 columns, and no header"},
           {"source,target,cost\n0,1,\n1,2,$5\n", "g:3: column cost has numbers"},
           {"to,from,trip length\n0,1,2\n",
            "Pass --columns from,to,3 if it is the weight, or --columns from,to for"},
           {"source,target,value,weight\n0,1,2,3\n", "one of several"},
           {"0 1 1700000000\n1 2 1700000060\n", "column 3 looks like Unix times"},
       }) {
    EXPECT_REFUSED(parse(text), message);
  }
  EXPECT_EQ(edges_of("source,target,cost\n0,1,2\n", {.wants_values = false}), "0>1");
}

TEST(Graph, TakesTheColumnsThatAreAskedFor) {
  const std::string text = "A title\na,B,weight,c\n0,1,2,3\n";
  EXPECT_EQ(edges_of(text, {{"c", "b"}}), "3>1");
  EXPECT_EQ(edges_of(text, {{"B", "3", "a"}}), "1>2:0");
  EXPECT_EQ(edges_of("0 1 2 3\n", {{"4", "2", "3"}}), "3>1:2");
  EXPECT_EQ(edges_of("0 1 1700000000\n", {{"1", "2", "3"}}), "0>1:1700000000");
  EXPECT_REFUSED(edges_of("a,b\n0,1\n", {{"a", "z"}}), "'z' is not the name of one column");
  EXPECT_REFUSED(edges_of("0,1\n", {{"0", "1"}}), "nor its number from 1");
  EXPECT_REFUSED(edges_of("a,b\n0,1\n", {{"a", "1"}}), "given twice");
  EXPECT_REFUSED(edges_of("a,b\n0,1\n", {{"a"}}), "should be SOURCE,TARGET");
}

TEST(Graph, IsTheSameInAnyOrderOfColumnsWithAnyNotes) {
  const std::vector<std::string> notes = {"",    "7",         "a b",        "x #y",
                                          "5 %", "\",;\t|\"", "\"a\n0,1\"", "\"\"\"\""};
  Random random(1);
  for (int round = 0; round < 300; ++round) {
    std::vector<std::size_t> order = {0, 1, 2, 3, 4};
    for (std::size_t i = 1; i < order.size(); ++i) std::swap(order[i], order[random.below(i + 1)]);
    const std::string_view delimiter = std::array{",", ";", "\t", "|"}[random.below(4)];
    const std::string_view end = std::array{"\n", "\r\n", "\r"}[random.below(3)];
    const auto line = [&](const std::vector<std::string>& cells) {
      std::vector<std::string> ordered;
      for (const std::size_t i : order) ordered.push_back(cells[i]);
      return fmt::format("{}{}", fmt::join(ordered, delimiter), end);
    };
    std::string text = line({"source", "target", "weight", "id", "note"});
    std::vector<std::string> edges;
    for (int e = 0; e < 4; ++e) {
      const auto number = [&] { return std::to_string(random.below(50)); };
      const std::vector cells = {number(), number(), number() + ".5", number(),
                                 notes[random.below(notes.size())]};
      text += line(cells);
      edges.push_back(fmt::format("{}>{}:{}", cells[0], cells[1], cells[2]));
    }
    ASSERT_EQ(edges_of(text), fmt::to_string(fmt::join(edges, " "))) << text;
  }
}

TEST(Graph, ReadsKonect) {
  const std::string symmetric = "% sym unweighted\n% 2 3 3\n1 2\n2 3\n";
  EXPECT_EQ(edges_of(symmetric), "0>1 1>2 1>0 2>1");
  EXPECT_EQ(parse(symmetric).row_count, 3);
  EXPECT_EQ(edges_of("% asym signed\n1\t2 -1 1700000000\n2\t2 4\n"), "0>1:-1 1>1:4");
  EXPECT_EQ(edges_of("% asym unweighted\n1 2 1700000000\n"), "0>1");
  const Graph bipartite = parse("% bip unweighted\n% 1 2 5\n1 4 \n");
  EXPECT_EQ(std::pair(bipartite.row_count, bipartite.column_count), std::pair(2L, 5L));
  EXPECT_REFUSED(parse("% sym unweighted\n0 1\n"), "g:2: node 0 is out of range");
  EXPECT_REFUSED(parse("% sym unweighted\n% 2 3 3\n1 2\n"), "truncated");
  EXPECT_REFUSED(parse("% asym dynamic\n1 2 -1 5\n"), "over time");
}

TEST(Graph, KnowsMatrixMarketByItsBanner) {
  for (const std::string start : {"%", "%% ", "\n# a title\n%%"}) {
    EXPECT_EQ(edges_of(start + "MatrixMarket matrix coordinate real general\n2 2 1\n1 2 5\n"),
              "0>1:5");
  }
  EXPECT_EQ(edges_of("% MatrixMarket files came first\n1 2\n"), "1>2");
  EXPECT_REFUSED(parse("%%MatrixMarket\u00A0matrix coordinate real general\n2 2 0\n"),
                 "first line");
}

TEST(Graph, ReadsAPackedFileInPiecesUpToItsLimits) {
  constexpr std::int64_t kEdges = 40'000;
  // The padding puts the ends of the pieces at each place in a line, also within its CR LF.
  for (std::size_t padding = 0; padding < 10; ++padding) {
    std::string text = "#" + std::string(padding, ' ') + "\n";
    for (std::int64_t e = 0; e < kEdges; ++e) text += fmt::format("{:05} {:02}\r\n", e, e % 7);
    const MemoryFile file(pack_for("g.gz", text));
    const Graph graph = read_graph(file.path());
    EXPECT_EQ(graph.rows, parse(text).rows);
    EXPECT_EQ(graph.edges(), kEdges);
    EXPECT_REFUSED(read_graph(file.path(), {.most_edges = kEdges - 1}),
                   ":40001: the graph is too large");
    EXPECT_REFUSED(read_graph(file.path(), {.most_bytes = std::ssize(text) - 1}), "unpacked");
    EXPECT_REFUSED(read_graph(MemoryFile(file.read().substr(0, 9000)).path()), "unexpected end");
  }
  const MemoryFile endless(pack_for("g.gz", std::string(kMostLineBytes + 1, '1')));
  EXPECT_REFUSED(read_graph(endless.path()), ":1: this line is too long");
}

TEST(Graph, MirrorsSymmetricEntries) {
  const Graph graph = matrix("Coordinate Real Symmetric\r\n% c\r\n3 3 2\r\n1 1 5\r\n3 2 0\r\n");
  EXPECT_THAT(graph.rows, ElementsAre(0, 2, 1));
  EXPECT_THAT(graph.columns, ElementsAre(0, 1, 2));
  EXPECT_THAT(*graph.values, ElementsAre(5, 0, 0));
  EXPECT_THAT(*matrix("array real skew-symmetric\n3 3\n1\n2\n3\n").values,
              ElementsAre(1, 2, 3, -1, -2, -3));
}

TEST(Graph, SortsByRowAndKeepsEachRowsOrder) {
  Graph graph = matrix("array integer general\n2 3\n1\n2\n3\n4\n5\n6\n");
  EXPECT_TRUE(sort_by_row(graph));
  EXPECT_THAT(graph.columns, ElementsAre(0, 1, 2, 0, 1, 2));
  EXPECT_THAT(*graph.values, ElementsAre(1, 3, 5, 2, 4, 6));
  EXPECT_FALSE(sort_by_row(graph));
}

TEST(Graph, RenumbersOnlyIdsThatAreNames) {
  const Graph graph = renumbered(parse("9000 35\n35 700\n")).value();
  EXPECT_THAT(graph.rows, ElementsAre(2, 0));
  EXPECT_THAT(graph.columns, ElementsAre(0, 1));
  EXPECT_EQ(graph.row_count, 3);
  EXPECT_FALSE(renumbered(parse("0 1\n1 2\n2 9999\n")));
  EXPECT_FALSE(renumbered(parse("3 9\n")));
}

TEST(Graph, RefusesWhatItWouldMisread) {
  EXPECT_REFUSED(parse(" \n"), "empty");
  EXPECT_REFUSED(parse(std::string("0\0 \0", 4)), "not UTF-8");
  EXPECT_REFUSED(parse("0 1\r\n1 -2\r\n"), "g:2: node -2 is out of range");
  EXPECT_REFUSED(parse("0 1\n7\n"),
                 "g:2: this line should have 2 fields like the first edge, not 1");
  EXPECT_REFUSED(parse("0 1 2\n1 2\n"),
                 "g:2: this line should have 3 fields like the first edge, not 2");
  EXPECT_REFUSED(parse("0;1;1,500\n"), "g:1: '1,500' may have a decimal comma");
  EXPECT_REFUSED(parse("0;1;1.500\n1;2;0,5\n"), "g:2: '0,5' has a comma, and g:1: '1.500' a point");
  EXPECT_REFUSED(parse("0 1 5%\n"), "'5%' is not a number");
  EXPECT_REFUSED(parse("src,dst,weight\n0,1,0,5\n"), "g:2: this line should have 3 fields");
  EXPECT_REFUSED(parse("src,dst,weight,note\n0,1,,a\n"), "g:2: this edge has no weight");
  EXPECT_REFUSED(parse("src dst weight time\n0 1 1700000000\n"), "should have 4 fields");
  EXPECT_REFUSED(parse("src,dst,note\n0,1,\"a\n1,2,b\n"), "g:2: a quote is not closed");
  EXPECT_REFUSED(parse("src,dst,note\n0,1,\"a\n1,2,\"b\"\n"), "g:2: a quote is not closed");
  EXPECT_REFUSED(parse("tag,src,dst\n# a, b, c\n#x,0,1\n"), "g:3: this may be a comment or a row");
  EXPECT_REFUSED(parse(",0,1\n,1,2\n"), "may be a header or an edge");
  EXPECT_REFUSED(parse("2 2 1\n1 1 1\n", {}, "g.mtx.gz"), "must start with");
  EXPECT_REFUSED(parse("0 1.5\n"), "'1.5' is not a whole number");
  EXPECT_REFUSED(parse("ann bob\nbob cy\n"), "g:2: 'bob'");
  EXPECT_REFUSED(parse("2 2 1\n1 1 1\n", {}, "g.mtx"), "must start with");
  EXPECT_REFUSED(matrix("coordinate real\n"), "the first line should be");
  EXPECT_REFUSED(matrix("coordinate complex general\n"), "complex");
  EXPECT_REFUSED(matrix("list real general\n"), "'list' should be coordinate or array");
  EXPECT_REFUSED(matrix("coordinate real symmetric\n2 3 0\n"), "square");
  EXPECT_REFUSED(matrix("coordinate pattern general\n2 2 1\n0 1\n"), "g:3: row 0 is out of range");
  EXPECT_REFUSED(matrix("coordinate pattern general\n2 2 1\n1 3\n"), "column 3 is out of range");
  EXPECT_REFUSED(matrix("coordinate pattern general\n2 2 2\n1 1\n"), "truncated");
  EXPECT_REFUSED(matrix("coordinate pattern general\n2 2 0\n1 1\n"), "one more");
  EXPECT_REFUSED(matrix("coordinate real general\n2 2 1\n1 1\n"), "should be 3 numbers");
}

}  // namespace
}  // namespace warpfold
