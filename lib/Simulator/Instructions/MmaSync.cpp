//===- MmaSync.cpp - The MMA of one warp ----------------------------------===//

#include "Instructions/MatrixOperand.h"

namespace quartile::sim {

static Action decodeMma(Decoder &decoder) {
  decoder.expectAligned();
  unsigned depth =
      4 << decoder.expectOneOf({"m16n8k4", "m16n8k8", "m16n8k16", "m16n8k32"});
  decoder.expect("row");
  decoder.expect("col");
  unsigned dCount = 2 << decoder.expectOneOf({"f16", "f32"});
  ElementFormat aFormat = takeElementFormat(decoder);
  ElementFormat bFormat = takeElementFormat(decoder);
  unsigned cCount = 2 << decoder.expectOneOf({"f16", "f32"});
  unsigned fullDepth = getDepth(aFormat);
  if (getDepth(bFormat) != fullDepth ||
      (depth != fullDepth && 2 * depth != fullDepth))
    decoder.failAsUnimplemented();

  std::vector<Reg> d = decoder.results(b32Type, dCount);
  std::vector<Reg> aRegs = decoder.sources(b32Type, 4 * depth / fullDepth);
  std::vector<Reg> bRegs = decoder.sources(b32Type, 2 * depth / fullDepth);
  std::vector<Reg> c = decoder.sources(b32Type, cCount);

  return [=](Warp &warp, LaneMask) {
    MatrixOperand a(aFormat);
    MatrixOperand b(bFormat);
    a.gatherFragment(warp.regs, aRegs, 16);
    b.gatherFragment(warp.regs, bRegs, 8);
    a.decode(/*negate=*/false);
    b.decode(/*negate=*/false);
    multiplyFragments(warp.regs, a, b, c, d);
    if (warp.cta.meter)
      warp.cta.meter->countMma(16, 8, depth, fullDepth);
  };
}

void addMmaSyncOpcodes(OpcodeTable &table) { table["mma"] = decodeMma; }

} // namespace quartile::sim
