//===- Types.cpp - Buffers and rings as types -----------------------------===//

#include "quartile/Dialect/TileGPU/IR/TileGPU.h"
#include "quartile/Layout/NamedLayouts.h"

#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

#define GET_TYPEDEF_CLASSES
#include "quartile/Dialect/TileGPU/IR/Types.cpp.inc"

void TileGPUDialect::registerTypes() {
  addTypes<
#define GET_TYPEDEF_LIST
#include "quartile/Dialect/TileGPU/IR/Types.cpp.inc"
      >();
}

Type BufferType::parse(AsmParser &parser) {
  SMLoc loc = parser.getCurrentLocation();
  SmallVector<int64_t> shape;
  Type elementType;
  LayoutAttr layout;
  if (parser.parseLess() ||
      parser.parseDimensionList(shape, /*allowDynamic=*/false) ||
      parser.parseType(elementType) || parser.parseComma() ||
      parser.parseAttribute(layout) || parser.parseGreater())
    return {};
  return parser.getChecked<BufferType>(loc, parser.getContext(),
                                       ArrayRef(shape), elementType, layout);
}

void BufferType::print(AsmPrinter &printer) const {
  printer << '<';
  printer.printDimensionList(getShape());
  printer << 'x' << getElementType() << ", " << getLayout() << '>';
}

LogicalResult BufferType::verify(function_ref<InFlightDiagnostic()> emitError,
                                 ArrayRef<int64_t> shape, Type elementType,
                                 LayoutAttr layout) {
  const LinearLayout &map = layout.getMap();
  if (map.getStorage() == LinearLayout::Storage::Registers)
    return emitError() << "a buffer needs a layout of shared or tensor memory";
  if (!elementType.isIntOrFloat() ||
      !llvm::is_contained({4u, 8u, 16u, 32u, 64u},
                          elementType.getIntOrFloatBitWidth()))
    return emitError() << "a buffer cannot hold " << elementType;
  if (quartile::isPadded(map) && !isa<Float4E2M1FNType>(elementType))
    return emitError() << "only FP4 can have a padded layout";
  auto divides = [](int64_t part, int64_t whole) {
    return part > 0 && whole % part == 0;
  };
  if (!llvm::equal(shape, map.getShape(), divides))
    return emitError() << "a buffer of shape [" << shape
                       << "] is no part of a layout of shape ["
                       << map.getShape() << "]";
  return success();
}

bool BufferType::isPadded() const { return quartile::isPadded(getMap()); }

uint32_t BufferType::getFootprint() const {
  if (isShared())
    return llvm::divideCeil(getMap().getSize(Dim::Offset) * getElementBits(),
                            8);
  return llvm::divideCeil(getMap().getSize(Dim::Column) * getElementBits(), 32);
}
