// Rotary position embedding of input[tokens, heads, dim].
#include "ops/composites.h"
#include "ops/define.h"
#include "ops/registry.h"

namespace opsieve {
namespace {

// A float32 holds each of them exactly.
constexpr int64_t kMostPositions = 1 << 24;

// `cos` and `sin` are [tokens, pairs].
Outputs Rotate(Operands& a, Value cos, Value sin) {
  const Shape shape = a.shape("input");
  const int64_t pairs = cos.size(1);
  cos = Reshape(cos, {shape[0], 1, pairs});
  sin = Reshape(sin, {shape[0], 1, pairs});
  const std::vector<Value> parts = SplitAt(a["input"], -1, Ints{0, 2 * pairs, shape[2]});
  const auto [x, y] = Unpair(parts[0], a.Bool("interleaved"));
  return {
      Concat({Pair(x * cos - y * sin, y * cos + x * sin, a.Bool("interleaved")), parts[1]}, -1)};
}

Outputs Rope(Operands& a) {
  const std::vector<int64_t> places =
      a.Has("positions") ? a.tensor("positions").ints : IndexRange(0, a.shape("input")[0]);
  return Rotate(a, TakeRows(a["cos"], places), TakeRows(a["sin"], places));
}

int64_t RotatedPairs(const Arguments& a) {
  return a.Has("pairs") ? a.Int("pairs") : a.shape("input")[2] / 2;
}

Outputs RopeFromPositions(Operands& a) {
  const int64_t pairs = RotatedPairs(a);
  const Value base = Constant(a.Float("base"));
  const Value steps = ToReal(Integers({pairs}, IndexRange(0, pairs)));
  const Value count = Full({}, static_cast<double>(pairs));
  // A kernel may take each frequency as the one before times a ratio, which rounds at each step.
  const Value ratio = Rerounded(Pow(base, -Full({}, 1) / count), 1);
  const Value frequencies = EitherFormula(Pow(base, -steps / count), Pow(ratio, steps));
  const Value places = Reshape(ToReal(a["positions"]), {a.shape("input")[0], 1});
  const Value angles = a.Float("scale") * places * frequencies;
  return Rotate(a, Cos(angles), Sin(angles));
}

// Draws the input, and returns how many of its pairs to rotate.
int64_t DrawRotated(CaseBuilder& g) {
  const Shape sizes = g.Sizes(3, 2, {kSequence, kHeads, kHead});
  const int64_t dim = g.large() ? sizes[2] : 2 * sizes[2] + (g.Rarely(8) ? 1 : 0);
  g.Input("input", {g.OrEmpty(sizes[0]), sizes[1], dim});
  return g.plain() || !g.tape.OneIn(3) ? dim / 2
                                       : g.tape.Pick({(dim + 2) / 4, g.tape.Between(1, dim / 2)});
}

void GenerateRope(CaseBuilder& g) {
  const int64_t pairs = DrawRotated(g);
  const int64_t tokens = g["input"].shape[0];
  const bool by_position = g.Option("positions");
  const int64_t places =
      by_position ? g.tape.Between(1, 2 * tokens + 8) : tokens + g.Count({0, 0, 3}, {0});
  g.Uniform("cos", {places, pairs}, -1, 1);
  g.Uniform("sin", {places, pairs}, -1, 1);
  if (by_position) g.Indices("positions", {tokens}, places);
  g.Switch("interleaved");
}

void CheckRope(Checker& c) {
  const Shape input = c.RequireRank("input", 3, 3);
  c.Require(input[2] >= 2, "input", "needs a dim of at least 2");
  const Shape table = c.RequireRank("cos", 2, 2);
  const int64_t places = c.Has("positions") ? table[0] : std::max(table[0], input[0]);
  c.ExpectShape("cos", {places, std::min(table[1], input[2] / 2)},
                "with at most dim / 2 columns, and without positions a row for each token");
  c.ExpectShape("sin", c.shape("cos"));
  c.RequireSameOrFloat32({"cos", "sin"});
  c.ExpectShape("positions", {input[0]});
  c.ExpectAnyIndices("positions", 0, places - 1);
  c.Output(input);
}

void GenerateRopeFromPositions(CaseBuilder& g) {
  const int64_t pairs = DrawRotated(g);
  const Shape shape = g["input"].shape;
  g.Indices("positions", {shape[0]}, g.tape.Pick({8, 64, 2048}));
  if (pairs != shape[2] / 2 && g.domain.Takes("pairs")) g.Set("pairs", pairs);
  g.Vary("base", {100.0, 5e5, 1e6});
  g.Vary("scale", {0.5, 0.25, 0.3});
  g.Switch("interleaved");
}

void CheckRopeFromPositions(Checker& c) {
  const Shape input = c.RequireRank("input", 3, 3);
  c.Require(input[2] >= 2, "input", "needs a dim of at least 2");
  c.Expect(RotatedPairs(c) >= 1 && RotatedPairs(c) <= input[2] / 2, "pairs",
           "must be from 1 to dim / 2", None());
  c.RequirePositive("base");
  c.RequirePositive("scale");
  c.ExpectShape("positions", {input[0]});
  c.ExpectAnyIndices("positions", 0, kMostPositions);
  c.Output(input);
}

std::optional<Batching> RopeBatches(const Arguments& a) {
  return a.Has("positions") ? LeadingBatch({"input", "positions"}, false)
                            : LeadingBatch({"input", "cos", "sin"}, false);
}

}  // namespace

std::vector<Op> RotaryOps() {
  return {{.name = "rope",
           .params = {Input("input"), Input("cos", Kind::kConstant), Input("sin", Kind::kConstant),
                      OptionalInput("positions", Kind::kConstant), Flag("interleaved", false)},
           .exact = true,
           .generate = GenerateRope,
           .check = CheckRope,
           .reference = Rope,
           .batching = RopeBatches,
           .conventions = {Convention::kNeighbours, Convention::kHalves}},
          {.name = "rope_from_positions",
           .params = {Input("input"), Input("positions", Kind::kConstant),
                      Optional("pairs", Kind::kInt), Real("base", 1e4), Real("scale", 1.0),
                      Flag("interleaved", false)},
           .generate = GenerateRopeFromPositions,
           .check = CheckRopeFromPositions,
           .reference = RopeFromPositions,
           .batching = RopeBatches,
           .conventions = {Convention::kNeighbours, Convention::kHalves}}};
}

}  // namespace opsieve
