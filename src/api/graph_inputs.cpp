#include "api/graph_inputs.hpp"

#include <algorithm>
#include <optional>

#include "base/error.hpp"
#include "formats/graph.hpp"
#include "measure/host_memory.hpp"

namespace warpfold {
namespace {

using Role = TensorDeclaration::Role;

// Which tensors take which part of a graph, and the indices that count its parts.
struct Roles {
  std::optional<int> offsets;
  std::optional<int> rows;
  std::optional<int> columns;
  std::optional<int> values;
  int edge_index = 0;
  int row_index = 0;
};

std::vector<int> inputs_along(const Signature& signature, int index, Role role) {
  std::vector<int> found;
  for (int t = 0; t < std::ssize(signature.tensors); ++t) {
    const TensorDeclaration& tensor = signature.tensors[t];
    if (!tensor.output && tensor.role == role && tensor.indices == std::vector{index}) {
      found.push_back(t);
    }
  }
  return found;
}

Roles find_roles(const Signature& signature) {
  for (int edge = 0; edge < std::ssize(signature.indices); ++edge) {
    Roles roles{.edge_index = edge};
    std::vector<int> ends = inputs_along(signature, edge, Role::index);
    const auto offsets = std::ranges::find_if(signature.tensors, [&](const auto& tensor) {
      return tensor.role == Role::offsets && tensor.target == edge;
    });
    if (offsets != signature.tensors.end()) {
      roles.offsets = offsets - signature.tensors.begin();
      roles.row_index = offsets->indices.front();
    } else if (ends.size() == 2) {
      roles.row_index = signature.tensors[ends.front()].target;
    } else {
      continue;
    }
    if (ends.size() > 2) continue;
    if (ends.size() == 2) {
      if (signature.tensors[ends.front()].target != roles.row_index) std::ranges::reverse(ends);
      roles.rows = ends.front();
    }
    if (!ends.empty()) roles.columns = ends.back();
    for (const int t : inputs_along(signature, edge, Role::data)) {
      if (!roles.values && signature.tensors[t].dtype != DType::boolean) roles.values = t;
    }
    return roles;
  }
  fail(
      "--graph does not apply to {}, which has neither offsets nor two index inputs along one "
      "index",
      signature.name);
}

// What --dims, --shape or a file of --in says of an index, and which of them does.
struct Stated {
  std::int64_t size;
  std::string by;  // "--dims makes j"
};

std::optional<Stated> stated_size(const Signature& signature, const ProblemRequest& request,
                                  int index) {
  const std::string& name = signature.indices[index];
  if (request.dims.contains(name)) return Stated{request.dims.at(name), "--dims makes " + name};
  for (const TensorDeclaration& tensor : signature.tensors) {
    const auto layout = request.layouts.find(tensor.name);
    const auto axis = std::ranges::find(tensor.indices, index);
    if (layout == request.layouts.end() || axis == tensor.indices.end() ||
        layout->second.shape.size() != tensor.indices.size()) {
      continue;
    }
    const std::int64_t size = layout->second.shape[axis - tensor.indices.begin()];
    return Stated{tensor.role == Role::offsets ? size - 1 : size,
                  fmt::format("the shape of {} makes {}", tensor.name, name)};
  }
  return std::nullopt;
}

class GraphInputs {
 public:
  GraphInputs(const Signature& signature, const tuning::Problem& asked, ProblemRequest& request,
              GivenInputs& given, const Note& note)
      : signature_(signature),
        file_(asked.graph),
        request_(request),
        given_(given),
        note_(note),
        graph_(read(asked.columns)) {}

  void add(bool needs_values) {
    settle_sizes();
    if (roles_.offsets) {
      if (sort_by_row(graph_) && has_own_edge_data()) {
        note_(fmt::format("the edges of {} were sorted by row, and --in must be in that order",
                          file_));
      }
      supply(*roles_.offsets, offsets());
    }
    if (roles_.rows) supply(*roles_.rows, graph_.rows);
    if (roles_.columns) supply(*roles_.columns, graph_.columns);
    if (!wants_values()) return;

    const TensorDeclaration& declared = signature_.tensors[*roles_.values];
    if (graph_.values) {
      supply(*roles_.values, *graph_.values);
    } else if (declared.fallback) {
      request_.omitted.insert(declared.name);
    } else if (needs_values) {
      note_(fmt::format("{} has no values, so each {} is 1", file_, declared.name));
      supply(*roles_.values, Extents(graph_.edges(), 1));
    }
  }

 private:
  bool wants_values() const {
    return roles_.values && !given_.contains(*roles_.values) &&
           !request_.omitted.contains(signature_.tensors[*roles_.values].name);
  }

  Graph read(const std::vector<std::string>& columns) const {
    // An edge's three numbers, with room to grow, be sorted and become tensors.
    constexpr std::int64_t kBytesPerEdge = 64;
    const std::int64_t memory = host_memory();
    return read_graph(file_, {.columns = columns,
                              .wants_values = wants_values(),
                              .most_bytes = memory / 3,
                              .most_edges = memory / kBytesPerEdge});
  }

  void settle_sizes() {
    const int row_index = roles_.row_index;
    const int column_index =
        roles_.columns ? signature_.tensors[*roles_.columns].target : row_index;
    std::optional<Stated> rows = stated_size(signature_, request_, row_index);
    std::optional<Stated> columns = stated_size(signature_, request_, column_index);
    if (!graph_.states_counts) {
      // An edge list is square, unless both of its sizes are stated.
      if (!rows) rows = columns;
      if (!columns) columns = rows;
      number_nodes(columns);
    }
    if (roles_.columns && row_index == column_index && graph_.row_count != graph_.column_count) {
      fail("{} needs a square matrix, and {} is {}x{}", signature_.name, file_, graph_.row_count,
           graph_.column_count);
    }
    const auto size = [&](int index) -> auto& { return request_.dims[signature_.indices[index]]; };
    const auto edges = stated_size(signature_, request_, roles_.edge_index);
    size(roles_.edge_index) = exactly(edges, graph_.edges(), "edges");
    size(row_index) = nodes(rows, graph_.rows, graph_.row_count, "rows");
    if (roles_.columns)
      size(column_index) = nodes(columns, graph_.columns, graph_.column_count, "columns");
  }

  // Node ids are used as they are if the stated size includes them all. Otherwise they may be
  // renumbered.
  void number_nodes(const std::optional<Stated>& stated) {
    if (stated && stated->size >= graph_.row_count) return;
    std::optional<Graph> numbered = renumbered(graph_);
    if (!numbered || (stated && stated->size != numbered->row_count)) return;
    note_(fmt::format("the ids of {} reach {}, so its {} nodes are numbered from 0 in rising order",
                      file_, graph_.row_count - 1, numbered->row_count));
    graph_ = std::move(*numbered);
  }

  std::int64_t exactly(const std::optional<Stated>& stated, std::int64_t count,
                       std::string_view what) const {
    if (stated && stated->size != count) {
      fail("{} has {} {}, but {} {}", file_, count, what, stated->by, stated->size);
    }
    return count;
  }

  // An edge list cannot show nodes that have no edges, so it may have more than it names.
  std::int64_t nodes(const std::optional<Stated>& stated, const Extents& ids, std::int64_t count,
                     std::string_view what) const {
    if (graph_.states_counts || !stated) return exactly(stated, count, what);
    if (const auto bad = std::ranges::find_if(ids, [&](auto id) { return id >= stated->size; });
        bad != ids.end()) {
      fail("{}: node {} of edge {} is out of range; ids count from 0, and {} {}", file_, *bad,
           bad - ids.begin() + 1, stated->by, stated->size);
    }
    return stated->size;
  }

  bool has_own_edge_data() const {
    return std::ranges::any_of(given_, [&](const auto& entry) {
      return contains(signature_.tensors[entry.first].index_set(), roles_.edge_index);
    });
  }

  Extents offsets() const {
    const std::int64_t rows = request_.dims.at(signature_.indices[roles_.row_index]);
    // A short file can claim any count of rows.
    constexpr std::int64_t kBytesPerRow = 32;
    if (rows > host_memory() / kBytesPerRow) {
      fail("{} is too large: the offsets of {} rows do not fit in memory", file_, rows);
    }
    Extents starts(rows + 1);
    for (std::int64_t row = 0; row <= rows; ++row) {
      starts[row] = std::ranges::lower_bound(graph_.rows, row) - graph_.rows.begin();
    }
    return starts;
  }

  template <typename Number>
  void supply(int t, const std::vector<Number>& numbers) {
    const TensorDeclaration& declared = signature_.tensors[t];
    if (given_.contains(t)) fail("both --graph and --in give '{}'; drop one", declared.name);
    const DType dtype = request_.dtypes.contains(declared.name)
                            ? request_.dtypes.at(declared.name)
                            : declared.dtype.value_or(request_.dtype);
    Tensor& tensor = given_[t] = Tensor(contiguous(dtype, {std::ssize(numbers)}));
    for (std::int64_t i = 0; i < std::ssize(numbers); ++i) {
      tensor.set(i, numbers[i]);
      if (!is_float(dtype) && tensor.at(i) != numbers[i]) {
        fail("{}: {} does not fit in {}, which is {}; change it with --dtype", file_, numbers[i],
             declared.name, name(dtype));
      }
    }
  }

  const Signature& signature_;
  const std::string file_;
  ProblemRequest& request_;
  GivenInputs& given_;
  const Note& note_;
  const Roles roles_ = find_roles(signature_);
  Graph graph_;
};

}  // namespace

void add_graph(const Signature& signature, const tuning::Problem& asked, bool needs_values,
               ProblemRequest& request, GivenInputs& given, const Note& note) {
  GraphInputs(signature, asked, request, given, note).add(needs_values);
}

}  // namespace warpfold
