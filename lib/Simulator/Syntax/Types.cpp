//===- Types.cpp - The types and state spaces of PTX ----------------------===//

#include "Syntax/Types.h"

#include "llvm/ADT/StringMap.h"

namespace quartile::sim {

template <typename T>
static std::optional<T> find(const llvm::StringMap<T> &table,
                             llvm::StringRef name) {
  auto entry = table.find(name);
  return entry == table.end() ? std::nullopt : std::optional(entry->second);
}

std::optional<Type> Type::parse(llvm::StringRef name) {
  static const llvm::StringMap<Type> types = {
      {"pred", {Pred, 1}},          {"b8", {Bits, 8}},
      {"b16", {Bits, 16}},          {"b32", {Bits, 32}},
      {"b64", {Bits, 64}},          {"b128", {Bits, 128}},
      {"u8", {Unsigned, 8}},        {"u16", {Unsigned, 16}},
      {"u32", {Unsigned, 32}},      {"u64", {Unsigned, 64}},
      {"s8", {Signed, 8}},          {"s16", {Signed, 16}},
      {"s32", {Signed, 32}},        {"s64", {Signed, 64}},
      {"u16x2", {Unsigned, 32, 2}}, {"s16x2", {Signed, 32, 2}},
      {"f16", {Float, 16}},         {"f16x2", {Float, 32, 2}},
      {"f32", {Float, 32}},         {"f32x2", {Float, 64, 2}},
      {"f64", {Float, 64}},         {"tf32", {TF32, 32}},
      {"bf16", {BFloat, 16}},       {"bf16x2", {BFloat, 32, 2}},
      {"e4m3", {E4M3, 8}},          {"e4m3x2", {E4M3, 16, 2}},
      {"e5m2", {E5M2, 8}},          {"e5m2x2", {E5M2, 16, 2}},
      {"e2m1x2", {E2M1, 8, 2}},     {"ue8m0x2", {UE8M0, 16, 2}},
  };
  return find(types, name);
}

std::optional<Space> parseSpace(llvm::StringRef name) {
  static const llvm::StringMap<Space> spaces = {
      {"reg", Space::Register},       {"global", Space::Global},
      {"const", Space::Const},        {"param", Space::Param},
      {"param::entry", Space::Param}, {"param::func", Space::Param},
      {"local", Space::Local},        {"shared", Space::Shared},
      {"shared::cta", Space::Shared}, {"shared::cluster", Space::SharedCluster},
  };
  return find(spaces, name);
}

} // namespace quartile::sim
