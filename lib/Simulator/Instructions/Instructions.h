//===- Instructions.h - The instruction set ---------------------*- C++ -*-===//
//
// Each family of instructions has a file that adds its opcodes to one table.
//
//===----------------------------------------------------------------------===//

#ifndef QUARTILE_SIMULATOR_INSTRUCTIONS_INSTRUCTIONS_H
#define QUARTILE_SIMULATOR_INSTRUCTIONS_INSTRUCTIONS_H

#include "Decode/Decoder.h"

namespace quartile::sim {

Action decodeInstruction(Decoder &decoder);

/// A call of a function that the driver provides.
Action decodeSystemCall(llvm::StringRef name, llvm::ArrayRef<Symbol> results,
                        llvm::ArrayRef<Symbol> arguments);

/// Makes the instructions that can touch the registers of a wgmma check that it
/// has been waited for.
void guardWgmmaRegisters(Program &program);

/// The longest key that starts an opcode decodes it: `cp.async.bulk` before
/// `cp.async`. A key such as `add float` is for the floating-point types.
using OpcodeTable = llvm::StringMap<Action (*)(Decoder &)>;

void addAsyncCopyOpcodes(OpcodeTable &table);
void addAtomicOpcodes(OpcodeTable &table);
void addBarrierOpcodes(OpcodeTable &table);
void addBitOpcodes(OpcodeTable &table);
void addBulkCopyOpcodes(OpcodeTable &table);
void addCompareOpcodes(OpcodeTable &table);
void addControlOpcodes(OpcodeTable &table);
void addConvertOpcodes(OpcodeTable &table);
void addFloatOpcodes(OpcodeTable &table);
void addIntegerOpcodes(OpcodeTable &table);
void addLoadStoreOpcodes(OpcodeTable &table);
void addMBarrierOpcodes(OpcodeTable &table);
void addMmaSyncOpcodes(OpcodeTable &table);
void addMoveOpcodes(OpcodeTable &table);
void addTcgen05MemoryOpcodes(OpcodeTable &table);
void addTcgen05MmaOpcodes(OpcodeTable &table);
void addTensorMapOpcodes(OpcodeTable &table);
void addTrapOpcodes(OpcodeTable &table);
void addCollectiveOpcodes(OpcodeTable &table);
void addWgmmaOpcodes(OpcodeTable &table);

/// The action of a hint.
inline void doNothing(Warp &, LaneMask) {}

/// Takes the modifiers that only concern caches, and says whether a cache
/// policy follows the other operands.
bool acceptCacheHints(Decoder &decoder);

/// Takes a scope, or else gives `.gpu`. Only races on global memory tell scopes
/// apart.
Scope acceptScope(Decoder &decoder);

/// Takes `.cta_group::N`, and returns N.
unsigned expectCtaGroup(Decoder &decoder);

} // namespace quartile::sim

#endif // QUARTILE_SIMULATOR_INSTRUCTIONS_INSTRUCTIONS_H
