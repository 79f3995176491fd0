//===- Instructions.cpp - The instruction set -----------------------------===//

#include "Instructions/Instructions.h"

#include "llvm/ADT/StringExtras.h"

namespace quartile::sim {

static OpcodeTable buildTable() {
  OpcodeTable table;
  for (auto *add :
       {addAsyncCopyOpcodes,  addAtomicOpcodes,    addBarrierOpcodes,
        addBitOpcodes,        addBulkCopyOpcodes,  addCompareOpcodes,
        addControlOpcodes,    addConvertOpcodes,   addFloatOpcodes,
        addIntegerOpcodes,    addLoadStoreOpcodes, addMBarrierOpcodes,
        addMmaSyncOpcodes,    addMoveOpcodes,      addTcgen05MemoryOpcodes,
        addTcgen05MmaOpcodes, addTensorMapOpcodes, addTrapOpcodes,
        addCollectiveOpcodes, addWgmmaOpcodes})
    add(table);
  return table;
}

/// Whether an opcode ends in a floating-point type.
static bool endsInFloatType(llvm::StringRef opcode) {
  std::optional<Type> type = Type::parse(opcode.rsplit('.').second);
  return type && type->isFloat();
}

Action decodeInstruction(Decoder &decoder) {
  static const OpcodeTable table = buildTable();
  llvm::StringRef opcode = decoder.instruction.opcode;
  if (endsInFloatType(opcode))
    if (auto *decode = table.lookup((decoder.getName() + " float").str()))
      return decode(decoder);

  for (llvm::StringRef key = opcode;; key = key.rsplit('.').first) {
    if (auto *decode = table.lookup(key)) {
      for (llvm::StringRef word : llvm::drop_begin(llvm::split(key, '.')))
        decoder.expect(word);
      return decode(decoder);
    }
    if (!key.contains('.'))
      decoder.failAsUnimplemented();
  }
}

bool acceptCacheHints(Decoder &decoder) {
  bool hasPolicy = decoder.accept("L2::cache_hint");
  decoder.acceptOneOf({"ca", "cg", "cs", "lu", "cv", "wb", "wt"});
  decoder.acceptOneOf({"L1::evict_normal", "L1::evict_unchanged",
                       "L1::evict_first", "L1::evict_last", "L1::no_allocate"});
  decoder.acceptOneOf(
      {"L2::evict_normal", "L2::evict_first", "L2::evict_last"});
  decoder.acceptOneOf({"L2::64B", "L2::128B", "L2::256B"});
  return hasPolicy;
}

Scope acceptScope(Decoder &decoder) {
  if (decoder.accept("cluster")) {
    decoder.require(Feature::Hopper);
    return Scope::Cluster;
  }
  return decoder.acceptOneOf({"cta", "gpu", "sys"}) == 0U ? Scope::Cta
                                                          : Scope::Gpu;
}

unsigned expectCtaGroup(Decoder &decoder) {
  decoder.require(Feature::Tcgen05);
  return 1 + decoder.expectOneOf({"cta_group::1", "cta_group::2"});
}

} // namespace quartile::sim
