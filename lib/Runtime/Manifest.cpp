//===- Manifest.cpp - How to launch a compiled kernel ---------------------===//
//
// In JSON an expression is a number, `["argument", index]`, `["grid", axis]`,
// or an operator's name followed by its two operands. Reading checks everything
// that the launcher relies on, since a manifest may come from a file.
//
//===----------------------------------------------------------------------===//

#include "quartile/Runtime/Manifest.h"

#include "quartile/Runtime/Device.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/MathExtras.h"

using namespace quartile;
namespace json = llvm::json;

int64_t HostExpr::evaluate(llvm::ArrayRef<int64_t> arguments,
                           const GridSize &grid) const {
  bool overflowed = false;
  return evaluate(arguments, grid, overflowed);
}

int64_t HostExpr::evaluate(llvm::ArrayRef<int64_t> arguments,
                           const GridSize &grid, bool &overflowed) const {
  if (kind == Kind::Constant)
    return value;
  if (kind == Kind::Argument)
    return arguments[value];
  if (kind == Kind::Grid)
    return grid[value];

  // This runs at every launch, and most operands need no call.
  auto evaluateOperand = [&](const HostExpr &operand) {
    if (operand.kind == Kind::Constant)
      return operand.value;
    if (operand.kind == Kind::Argument)
      return arguments[operand.value];
    return operand.evaluate(arguments, grid, overflowed);
  };
  int64_t lhs = evaluateOperand(operands[0]);
  int64_t rhs = evaluateOperand(operands[1]);
  int64_t result = 0;
  switch (kind) {
  case Kind::Add:
    overflowed |= llvm::AddOverflow(lhs, rhs, result) != 0;
    return result;
  case Kind::Sub:
    overflowed |= llvm::SubOverflow(lhs, rhs, result) != 0;
    return result;
  case Kind::Mul:
    overflowed |= llvm::MulOverflow(lhs, rhs, result) != 0;
    return result;
  case Kind::Div:
    if (rhs != -1)
      return rhs == 0 ? 0 : lhs / rhs;
    overflowed |= llvm::MulOverflow(lhs, rhs, result) != 0;
    return result;
  case Kind::Rem:
    return rhs == 0 || rhs == -1 ? 0 : lhs % rhs;
  case Kind::Min:
    return std::min(lhs, rhs);
  case Kind::Max:
    return std::max(lhs, rhs);
  case Kind::Constant:
  case Kind::Argument:
  case Kind::Grid:
    break;
  }
  llvm_unreachable("not a binary operator");
}

/// Indexed by `HostExpr::Kind`.
static constexpr llvm::StringLiteral kindNames[] = {
    "constant", "argument", "grid", "add", "sub",
    "mul",      "div",      "rem",  "min", "max"};
/// Indexed by `ArgumentType`.
static constexpr llvm::StringLiteral typeNames[] = {"ptr", "i8",  "i16", "i32",
                                                    "i64", "f32", "f64"};

template <typename Enum>
static bool parseName(const json::Value &value,
                      llvm::ArrayRef<llvm::StringLiteral> names, Enum &result,
                      json::Path path) {
  const auto *name = llvm::find(names, value.getAsString().value_or(""));
  if (name == names.end()) {
    path.report("unknown name");
    return false;
  }
  result = static_cast<Enum>(name - names.begin());
  return true;
}

template <size_t Size>
static bool assign(std::array<unsigned, Size> &result,
                   llvm::ArrayRef<unsigned> values, json::Path path) {
  if (values.size() != Size) {
    path.report("wrong number of elements");
    return false;
  }
  llvm::copy(values, result.begin());
  return true;
}

// llvm::json finds these by argument-dependent look-up.
namespace quartile {

static json::Value toJSON(ArgumentType type) {
  return typeNames[llvm::to_underlying(type)];
}

static bool fromJSON(const json::Value &value, ArgumentType &type,
                     json::Path path) {
  return parseName(value, typeNames, type, path);
}

static json::Value toJSON(const HostExpr &expr) {
  if (expr.kind == HostExpr::Kind::Constant)
    return expr.value;
  json::Array list{kindNames[llvm::to_underlying(expr.kind)]};
  if (expr.operands.empty())
    list.push_back(expr.value);
  for (const HostExpr &operand : expr.operands)
    list.push_back(toJSON(operand));
  return list;
}

static bool fromJSON(const json::Value &value, HostExpr &expr,
                     json::Path path) {
  const json::Array *list = value.getAsArray();
  if (!list)
    return json::fromJSON(value, expr.value, path);
  if (list->empty() || !parseName(list->front(), kindNames, expr.kind, path))
    return false;

  bool isLeaf = expr.kind < HostExpr::Kind::Add;
  if (list->size() != (isLeaf ? 2 : 3)) {
    path.report("wrong number of operands");
    return false;
  }
  if (isLeaf)
    return json::fromJSON((*list)[1], expr.value, path.index(1));
  expr.operands.resize(2);
  return fromJSON((*list)[1], expr.operands[0], path.index(1)) &&
         fromJSON((*list)[2], expr.operands[1], path.index(2));
}

static json::Value toJSON(const TensorMapRecipe &recipe) {
  json::Object object{{"element_bytes", recipe.elementBytes},
                      {"address", recipe.address},
                      {"extents", recipe.extents},
                      {"strides", recipe.strides},
                      {"box", recipe.box},
                      {"swizzle", recipe.swizzle}};
  if (recipe.isPadded)
    object["padded"] = true;
  return object;
}

static bool fromJSON(const json::Value &value, TensorMapRecipe &recipe,
                     json::Path path) {
  json::ObjectMapper object(value, path);
  return object && object.map("element_bytes", recipe.elementBytes) &&
         object.map("address", recipe.address) &&
         object.map("extents", recipe.extents) &&
         object.map("strides", recipe.strides) &&
         object.map("box", recipe.box) &&
         object.map("swizzle", recipe.swizzle) &&
         object.mapOptional("padded", recipe.isPadded);
}

} // namespace quartile

std::string Manifest::toJSON() const {
  json::Array pairs;
  for (const std::array<unsigned, 2> &pair : disjoint)
    pairs.push_back(json::Array(pair));

  json::Object fields{
      {"version", 2},
      {"entry", entry},
      {"target", target},
      {"threads", threads},
      {"cluster", json::Array(cluster)},
      {"persistent", isPersistent},
      {"dependent_launch", isDependentLaunch},
      {"shared_bytes", sharedBytes},
      {"arguments", arguments},
      {"divisibility", divisibility},
      {"tensor_maps", tensorMaps},
      {"non_negative", nonNegative},
      {"disjoint", std::move(pairs)},
      {"written", written},
      {"advise_persistent", advisesPersistence},
      {"advise_splits", advisedSplits},
      {"advise_residents", advisedResidents},
  };
  if (usesLaunchControl || streamKBytes) {
    fields["version"] = currentVersion;
    fields["launch_control"] = usesLaunchControl;
    fields["stream_k_bytes"] = streamKBytes;
  }
  std::string text;
  llvm::raw_string_ostream(text) << json::Value(std::move(fields));
  return text;
}

static bool readFields(const json::Value &value, Manifest &manifest,
                       json::Path path) {
  json::ObjectMapper object(value, path);
  unsigned version = 0;
  if (!object || !object.map("version", version))
    return false;
  if (version < 1 || version > Manifest::currentVersion) {
    path.field("version").report("unsupported version");
    return false;
  }

  std::vector<unsigned> cluster = {1, 1, 1};
  std::vector<std::vector<unsigned>> pairs;
  if (!object.map("entry", manifest.entry) ||
      !object.map("target", manifest.target) ||
      !object.map("threads", manifest.threads) ||
      !object.map("arguments", manifest.arguments) ||
      !object.mapOptional("divisibility", manifest.divisibility) ||
      !object.mapOptional("cluster", cluster) ||
      !object.mapOptional("shared_bytes", manifest.sharedBytes) ||
      !object.mapOptional("tensor_maps", manifest.tensorMaps) ||
      !object.mapOptional("non_negative", manifest.nonNegative) ||
      !object.mapOptional("persistent", manifest.isPersistent) ||
      !object.mapOptional("launch_control", manifest.usesLaunchControl) ||
      !object.mapOptional("stream_k_bytes", manifest.streamKBytes) ||
      !object.mapOptional("dependent_launch", manifest.isDependentLaunch) ||
      !object.mapOptional("advise_persistent", manifest.advisesPersistence) ||
      !object.mapOptional("advise_splits", manifest.advisedSplits) ||
      !object.mapOptional("advise_residents", manifest.advisedResidents) ||
      !object.mapOptional("written", manifest.written) ||
      !object.mapOptional("disjoint", pairs))
    return false;
  for (const std::vector<unsigned> &pair : pairs)
    if (!assign(manifest.disjoint.emplace_back(), pair, path.field("disjoint")))
      return false;
  return assign(manifest.cluster, cluster, path.field("cluster"));
}

static bool usesOnlyArguments(const HostExpr &expr, size_t count) {
  if (expr.kind == HostExpr::Kind::Argument)
    return static_cast<size_t>(expr.value) < count;
  if (expr.kind == HostExpr::Kind::Grid)
    return static_cast<size_t>(expr.value) < GridSize().size();
  return llvm::all_of(expr.operands, [&](const HostExpr &operand) {
    return usesOnlyArguments(operand, count);
  });
}

static llvm::Error verify(const Manifest &manifest) {
  size_t count = manifest.arguments.size();
  auto inRange = [&](const HostExpr &expr) {
    return usesOnlyArguments(expr, count);
  };
  auto isPointer = [&](unsigned index) {
    return index < count && manifest.arguments[index] == ArgumentType::Pointer;
  };

  if (manifest.threads == 0 || llvm::is_contained(manifest.cluster, 0))
    return llvm::createStringError("the block or the cluster is empty");
  if (manifest.usesLaunchControl + (manifest.streamKBytes != 0) >
      manifest.isPersistent)
    return llvm::createStringError(
        "only a persistent kernel has launch control or stream-K, not both");
  for (const TensorMapRecipe &recipe : manifest.tensorMaps) {
    size_t rank = recipe.extents.size();
    if (rank > TensorMapFields::maxRank || recipe.box.size() != rank ||
        recipe.strides.size() + 1 != rank)
      return llvm::createStringError("a tensor map has an invalid rank");
    if (!llvm::is_contained({1u, 2u, 4u, 8u}, recipe.elementBytes) ||
        !llvm::is_contained({0u, 32u, 64u, 128u}, recipe.swizzle))
      return llvm::createStringError(
          "a tensor map has an invalid element size or swizzle");
    if (!inRange(recipe.address) || !llvm::all_of(recipe.extents, inRange) ||
        !llvm::all_of(recipe.strides, inRange))
      return llvm::createStringError("a tensor map uses a missing argument");
  }
  if (!llvm::all_of(manifest.nonNegative, inRange))
    return llvm::createStringError("a guard uses a missing argument");
  if (!inRange(manifest.advisedSplits))
    return llvm::createStringError("the advice uses a missing argument");
  for (const std::array<unsigned, 2> &pair : manifest.disjoint)
    if (!llvm::all_of(pair, isPointer))
      return llvm::createStringError("only pointers can be disjoint");
  return llvm::Error::success();
}

llvm::Expected<Manifest> Manifest::fromJSON(llvm::StringRef text) {
  llvm::Expected<json::Value> value = json::parse(text);
  if (!value)
    return value.takeError();
  Manifest manifest;
  json::Path::Root root("manifest");
  if (!readFields(*value, manifest, root))
    return root.getError();
  if (llvm::Error error = verify(manifest))
    return error;
  return manifest;
}
