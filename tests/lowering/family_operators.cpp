#include "lowering/family_operators.hpp"

#include "lowering/rig.hpp"

namespace warpfold::testing {
namespace {

std::vector<Operator> parse_all(std::initializer_list<std::string_view> texts) {
  std::vector<Operator> made;
  for (const std::string_view text : texts) made.push_back(make_operator(text));
  return made;
}

}  // namespace

std::vector<Operator> tiled_operators() {
  return parse_all({"linear",       "transpose",           "linear_q8_0",
                    "linear_q4_0",  "linear_q8_0_int8",    "linear_q4_0_int8",
                    "linear_nbits", "linear_nbits_packed", "linear_fp8",
                    "gated_linear",
                    R"toml(
name = "byte_products"
inputs = ["a[m, k]: i8", "w[n, k]: i8", "u[n, k]: u8", "scale[n]"]
outputs = ["y[m, n]", "z[m, n]: i64", "low[m, n]: i64"]
compute = [
  "y[m, n] = sum(k: a[m, k] * w[n, k]) * scale[n]",
  "z[m, n] = sum(k: a[m, k] * u[n, k])",
  "low[m, n] = sum(k: a[m, k] * (u[n, k] & 127))",
])toml",
                    R"toml(
name = "batched_product"
inputs = ["a[b, m, k]", "w[b, k, n]", "residual[b, m, n] = 0"]
outputs = ["y[b, m, n]"]
compute = ["y[b, m, n] = max(sum(k: a[b, m, k] * w[b, k, n]), 0) + residual[b, m, n]"])toml",
                    R"toml(
name = "distances"
inputs = ["a[m, k]", "c[n, k]"]
outputs = ["y[m, n]"]
compute = ["y[m, n] = sqrt(sum(k: (a[m, k] - c[n, k]) * (a[m, k] - c[n, k])))"])toml",
                    R"toml(
name = "shortest_step"
inputs = ["a[m, k]", "c[k, n]"]
outputs = ["y[m, n]", "through[m, n]"]
compute = ["y[m, n] = min(k: a[m, k] + c[k, n])", "through[m, n] = argmax(k: min(a[m, k], c[k, n]))"])toml",
                    R"toml(
name = "normed_gate"
inputs = ["x[m, k]", "gain[k]", "gate[n, k]", "up[n, k]"]
outputs = ["y[m, n]"]
compute = [
  "h[m, k] = x[m, k] * rsqrt(mean(k: x[m, k] * x[m, k]) + 1) * gain[k]",
  "y[m, n] = tanh(sum(k: h[m, k] * gate[n, k])) * mean(k: h[m, k] * up[n, k])",
])toml",
                    R"toml(
name = "scaled_blocks"
inputs = ["x[m, b, j]", "w[n, b, j]", "scale[n, b]"]
outputs = ["y[m, n]"]
compute = ["y[m, n] = sum(b: sum(j: w[n, b, j] * x[m, b, j]) * scale[n, b])"])toml",
                    R"toml(
name = "paired_blocks"
inputs = ["x[m, b, j, h]", "w[n, b, j]", "use[n, b]: bool"]
outputs = ["y[m, n]"]
compute = ["y[m, n] = sum(b, j, h: select(use[n, b], w[n, b, j] + h, 1) * x[m, b, j, h])"])toml",
                    R"toml(
name = "chosen_rows"
inputs = ["x[m, k]", "row[n]: index(r)", "w[r, k]"]
outputs = ["y[m, n]"]
compute = ["y[m, n] = sum(k: select(k <= m + n, x[m, k + 1] * w[row[n], k], 0))"])toml",
                    R"toml(
name = "two_largest_products"
inputs = ["a[m, k]", "c[n, k]"]
outputs = ["first[m, n]", "second[m, n]"]
compute = ["first[m, n], second[m, n] = podium(k: cast(a[m, k] * c[n, k], f32), -inf)"]
[reducers.podium]
tuple = ["best: f32", "next: f32"]
identity = [-inf, -inf]
combine = ["best = max(a.best, b.best)", "next = max(min(a.best, b.best), max(a.next, b.next))"])toml",
                    R"toml(
name = "crossed_blend"
inputs = ["x[m, n]", "use[m, n]: bool", "z[n, m]", "shift[n]"]
outputs = ["y[n, m]", "larger[m, n]"]
compute = ["y[n, m] = select(use[m, n], x[m, n], z[n, m]) + shift[n]", "larger[m, n] = x[m, n] > z[n, m]"])toml"});
}

std::vector<Operator> nested_operators() {
  return parse_all({"decode_attention", "paged_attention", R"toml(
name = "normalised_first"
inputs = ["q[h, g, d]", "k[h, t, d]", "v[h, t, e]", "bias[h, g, t]"]
outputs = ["y[h, g, e]", "lse[h, g]"]
compute = [
  "s[h, g, t] = 3 * tanh(sum(d: q[h, g, d] * k[h, t, d]) / 3) + bias[h, g, t]",
  "p[h, g] = max(t: s[h, g, t])",
  "total[h, g] = sum(t: exp(s[h, g, t] - p[h, g]))",
  "y[h, g, e] = sum(t: exp(s[h, g, t] - p[h, g]) / total[h, g] * v[h, t, e])",
  "lse[h, g] = p[h, g] + log(total[h, g])",
])toml",
                    R"toml(
name = "masked_weights"
inputs = ["q[m, d]", "k[t, d]", "v[t, e]", "use[m, t]: bool"]
outputs = ["y[m, e]"]
compute = [
  "s[m, t] = sum(d: q[m, d] * k[t, d]) / 8",
  "seen[m, t] = use[m, t] and t <= m + 20 and t > m",
  "p[m] = max(t: select(seen[m, t], s[m, t], -inf))",
  "total[m] = sum(t: select(seen[m, t], exp(s[m, t] - p[m]), 0))",
  "y[m, e] = sum(t: select(seen[m, t], exp(s[m, t] - p[m]) / total[m], 0) * v[t, e])",
])toml",
                    R"toml(
name = "hidden_positions"
inputs = ["q[m, d]", "k[t, d]", "v[t, e]", "hide[m, t]: bool"]
outputs = ["y[m, e]"]
compute = [
  "s[m, t] = select(hide[m, t] or t > 2 * m - 1, -inf, sum(d: q[m, d] * k[t, d]) / 8)",
  "p[m] = max(t: s[m, t])",
  "total[m] = sum(t: select(s[m, t] != -inf, exp(s[m, t] - p[m]), 0))",
  "y[m, e] = sum(t: select(p[m] == -inf, 0, exp(s[m, t] - p[m]) / total[m]) * v[t, e])",
])toml",
                    R"toml(
name = "sink_and_norms"
inputs = ["q[g, d]", "k[t, d]", "v[t, d]", "sink[g]"]
outputs = ["y[g, d]"]
compute = [
  "s[g, t] = sum(d: q[g, d] * k[t, d]) * rsqrt(sum(d: q[g, d] * q[g, d]) * sum(d: k[t, d] * k[t, d]) + 1)",
  "p[g] = max(max(t: s[g, t]), tanh(sink[g]))",
  "lse[g] = p[g] + log(sum(t: exp(s[g, t] - p[g])) + exp(tanh(sink[g]) - p[g]))",
  "y[g, d] = sum(t: v[t, d] * exp(s[g, t] - lse[g]))",
])toml",
                    R"toml(
name = "scaled_exponent"
inputs = ["q[g, d]", "k[t, d]", "v[t, e]"]
outputs = ["y[g, e]"]
compute = [
  "s[g, t] = sum(d: q[g, d] * k[t, d])",
  "p[g] = max(max(t: s[g, t]), -3)",
  "w[g, t] = exp((s[g, t] - p[g]) / sqrt(size(d)))",
  "y[g, e] = sum(t: w[g, t] * v[t, e]) / sum(t: w[g, t])",
])toml",
                    R"toml(
name = "pages"
inputs = ["q[b, g, d]", "table[b, p]: index(c)", "k[c, s, d]", "v[c, s, e]"]
outputs = ["y[b, g, e]"]
compute = [
  "score[b, g, p, s] = select(p * size(s) + s <= 9 * b + 20, sum(d: q[b, g, d] * k[table[b, p], s, d]) / 8, -inf)",
  "w[b, g, p, s] = exp(score[b, g, p, s] - max(p, s: score[b, g, p, s]))",
  "y[b, g, e] = sum(p, s: w[b, g, p, s] * v[table[b, p], s, e]) / sum(p, s: w[b, g, p, s])",
])toml",
                    R"toml(
name = "transposed_keys"
inputs = ["q[h, g, d]", "k[h, d, t]", "v[h, t, e]", "bias[t]"]
outputs = ["y[h, g, e]"]
compute = [
  "s[h, g, t] = sum(d: q[h, g, d] * k[h, d, t]) * rsqrt(sum(d: k[h, d, t] * k[h, d, t]) + 1) + bias[t]",
  "w[h, g, t] = exp(s[h, g, t] - max(t: s[h, g, t]))",
  "y[h, g, e] = sum(t: w[h, g, t] * v[h, t, e]) / sum(t: w[h, g, t])",
])toml",
                    R"toml(
name = "transposed_values"
inputs = ["q[g, d]", "k[t, d]", "v[e, t]", "scale[e, t]"]
outputs = ["y[g, e]"]
compute = [
  "s[g, t] = sum(d: q[g, d] * k[t, d]) / 8",
  "w[g, t] = exp(s[g, t] - max(t: s[g, t]))",
  "y[g, e] = sum(t: w[g, t] * v[e, t] / scale[e, t]) / sum(t: w[g, t]) + sum(t: s[g, t] * v[e, t])",
])toml",
                    R"toml(
name = "transposed_pages"
inputs = ["q[g, d]", "table[p]: index(c)", "k[c, d, s]", "v[c, e, s]"]
outputs = ["y[g, e]"]
compute = [
  "score[g, p, s] = sum(d: q[g, d] * k[table[p], d, s]) / 8",
  "w[g, p, s] = exp(score[g, p, s] - max(p, s: score[g, p, s]))",
  "y[g, e] = sum(p, s: w[g, p, s] * v[table[p], e, s]) / sum(p, s: w[g, p, s])",
])toml",
                    R"toml(
name = "no_softmax"
inputs = ["q[m, d]", "k[t, d]", "v[t, (c e)]", "scale[t, c]"]
outputs = ["y[m, c, e]"]
compute = ["y[m, c, e] = sum(t: tanh(sum(d: q[m, d] * k[t, d])) * v[t, c, e] * scale[t, c]) + sum(t: v[t, c, e] * max(sum(d: q[m, d] * k[t, d]), 0))"])toml"});
}

}  // namespace warpfold::testing
