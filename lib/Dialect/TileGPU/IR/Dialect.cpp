//===- Dialect.cpp - The tilegpu dialect ----------------------------------===//

#include "quartile/Dialect/TileGPU/IR/TileGPU.h"

#include "quartile/Dialect/Tile/IR/Tile.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Interfaces/FoldInterfaces.h"

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

/// Spells the type of a ring once, for the ring and for a slot's buffers.
static ParseResult parseRingBuffers(OpAsmParser &parser, Type &type,
                                    SmallVectorImpl<Type> &buffers) {
  RingType ring;
  if (parser.parseType(ring))
    return failure();
  type = ring;
  llvm::append_range(buffers, ring.getBuffers());
  return success();
}

static void printRingBuffers(OpAsmPrinter &printer, Operation *, Type type,
                             TypeRange) {
  printer << type;
}

#include "quartile/Dialect/TileGPU/IR/Dialect.cpp.inc"
#include "quartile/Dialect/TileGPU/IR/Enums.cpp.inc"
#include "quartile/Dialect/TileGPU/IR/Interfaces.cpp.inc"

#define GET_OP_CLASSES
#include "quartile/Dialect/TileGPU/IR/Ops.cpp.inc"

namespace {
/// Layouts and rings are long, so they are printed once, at the top.
struct Aliases : OpAsmDialectInterface {
  using OpAsmDialectInterface::OpAsmDialectInterface;

  AliasResult getAlias(Attribute attribute, raw_ostream &os) const override {
    auto layout = dyn_cast<LayoutAttr>(attribute);
    if (!layout)
      return AliasResult::NoAlias;
    constexpr StringLiteral names[] = {"regs", "shared", "tmem"};
    os << names[llvm::to_underlying(layout.getMap().getStorage())];
    return AliasResult::FinalAlias;
  }

  AliasResult getAlias(Type type, raw_ostream &os) const override {
    if (!isa<RingType>(type))
      return AliasResult::NoAlias;
    os << "ring";
    return AliasResult::FinalAlias;
  }
};

/// Constants stay in their role, whose warps give them their layout.
struct ConstantsInRoles : DialectFoldInterface {
  using DialectFoldInterface::DialectFoldInterface;

  bool shouldMaterializeInto(Region *region) const override {
    return isa<RoleOp>(region->getParentOp());
  }
};
} // namespace

void TileGPUDialect::initialize() {
  registerAttributes();
  registerTypes();
  addOperations<
#define GET_OP_LIST
#include "quartile/Dialect/TileGPU/IR/Ops.cpp.inc"
      >();
  addInterfaces<Aliases, ConstantsInRoles>();
}

static ModuleOp getModule(Operation *op) {
  return isa<ModuleOp>(op) ? cast<ModuleOp>(op)
                           : op->getParentOfType<ModuleOp>();
}

static Fallback getFallback(ModuleOp module) {
  auto attribute =
      module ? module->getAttrOfType<FallbackAttr>(fallbackAttrName) : nullptr;
  return attribute ? attribute.getValue() : Fallback::None;
}

bool tilegpu::hasFallback(Operation *op, Fallback fallback) {
  return bitEnumContainsAll(getFallback(getModule(op)), fallback);
}

void tilegpu::addFallback(ModuleOp module, Fallback fallback) {
  module->setAttr(
      fallbackAttrName,
      FallbackAttr::get(module.getContext(), getFallback(module) | fallback));
}

const Target *tilegpu::getTarget(Operation *op) {
  ModuleOp module = getModule(op);
  auto name =
      module ? module->getAttrOfType<StringAttr>(targetAttrName) : nullptr;
  const Target *target = name ? Target::lookup(name) : nullptr;
  if (target)
    return hasFallback(module, Fallback::MmaSync) ? &target->withMmaSync()
                                                  : target;
  InFlightDiagnostic error = emitError(op->getLoc());
  if (name)
    error << "unknown target " << name;
  else
    error << "the module has no '" << targetAttrName << "' attribute";
  error << "; the targets are ";
  llvm::interleaveComma(Target::getAll(), error,
                        [&](const Target &known) { error << known.name; });
  return nullptr;
}

func::FuncOp tilegpu::getKernel(ModuleOp module) {
  auto kernels = module.getOps<func::FuncOp>();
  if (llvm::hasSingleElement(kernels) &&
      (*kernels.begin()).getBody().hasOneBlock())
    return *kernels.begin();
  emitError(module.getLoc(),
            "the module must hold exactly one kernel, of one block");
  return nullptr;
}

RolesOp tilegpu::getRoles(func::FuncOp kernel) {
  auto roles = kernel.getOps<RolesOp>();
  if (llvm::hasSingleElement(roles))
    return *roles.begin();
  emitError(kernel.getLoc(),
            "the kernel must have exactly one 'tilegpu.roles'");
  return nullptr;
}

const LinearLayout *tilegpu::getLayout(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  auto layout =
      tensor ? dyn_cast_if_present<LayoutAttr>(tensor.getEncoding()) : nullptr;
  return layout ? &layout.getMap() : nullptr;
}

RankedTensorType tilegpu::withLayout(Type type, const LinearLayout &layout) {
  return cast<RankedTensorType>(type).cloneWithEncoding(
      LayoutAttr::get(type.getContext(), layout));
}
