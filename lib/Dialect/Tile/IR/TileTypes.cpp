//===- TileTypes.cpp - Pointers, views and the types of tiles -------------===//

#include "quartile/Dialect/Tile/IR/Tile.h"

#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace quartile::tile;

static LogicalResult verifyStorable(function_ref<InFlightDiagnostic()> error,
                                    Type type) {
  if (isNumber(type) && !type.isInteger(1))
    return success();
  return error() << "memory cannot hold elements of type " << type;
}

LogicalResult PointerType::verify(function_ref<InFlightDiagnostic()> emitError,
                                  Type pointeeType) {
  return verifyStorable(emitError, pointeeType);
}

LogicalResult ViewType::verify(function_ref<InFlightDiagnostic()> emitError,
                               unsigned rank, Type elementType,
                               ViewLayout layout) {
  unsigned leastRank = layout == ViewLayout::Strided ? 1 : 2;
  if (rank < leastRank)
    return emitError() << "this view needs a rank of at least " << leastRank
                       << ", not " << rank;
  if (failed(verifyStorable(emitError, elementType)))
    return failure();
  if (layout == ViewLayout::Packed && getElementBitWidth(elementType) > 8)
    return emitError() << "a packed view holds FP4 or bytes, not "
                       << elementType;
  return success();
}

Type ViewType::parse(AsmParser &parser) {
  SMLoc loc = parser.getCurrentLocation();
  unsigned rank = 0;
  Type elementType;
  if (parser.parseLess() || parser.parseInteger(rank) ||
      parser.parseXInDimensionList() || parser.parseType(elementType))
    return {};
  StringRef name = stringifyEnum(ViewLayout::Strided);
  if ((succeeded(parser.parseOptionalComma()) && parser.parseKeyword(&name)) ||
      parser.parseGreater())
    return {};
  std::optional<ViewLayout> layout = symbolizeViewLayout(name);
  if (!layout) {
    parser.emitError(loc) << "expected 'blocked' or 'packed', not '" << name
                          << "'";
    return {};
  }
  return parser.getChecked<ViewType>(loc, parser.getContext(), rank,
                                     elementType, *layout);
}

void ViewType::print(AsmPrinter &printer) const {
  printer << '<' << getRank() << " x " << getElementType();
  if (hasAtoms())
    printer << ", " << stringifyEnum(getLayout());
  printer << '>';
}

namespace quartile::tile {

bool isNumber(Type type) {
  if (type.isSignlessInteger())
    return llvm::is_contained({1U, 8U, 16U, 32U, 64U},
                              type.getIntOrFloatBitWidth());
  return isa<Float16Type, BFloat16Type, Float32Type, Float64Type,
             Float8E4M3FNType, Float8E5M2Type, Float8E8M0FNUType,
             Float4E2M1FNType>(type);
}

static bool isExtent(int64_t extent) {
  return extent > 0 && (extent >> llvm::countr_zero<uint64_t>(extent) <= 7 ||
                        (extent % 8 == 0 && extent <= 256));
}

bool isTile(Type type) {
  int64_t elements = 1;
  for (int64_t extent : getShape(type)) {
    if (!isExtent(extent) || extent > kMaxTileElements / elements)
      return false;
    elements *= extent;
  }
  return !getShape(type).empty();
}

bool needsPadding(Type type) {
  return !llvm::all_of(getShape(type), llvm::isPowerOf2_64);
}

ArrayRef<int64_t> getShape(Type type) {
  if (auto tile = dyn_cast<RankedTensorType>(type))
    return tile.getShape();
  return {};
}

unsigned getElementBitWidth(Type type) {
  Type element = getElementTypeOrSelf(type);
  return isa<PointerType>(element) ? 64 : element.getIntOrFloatBitWidth();
}

Type withElementType(Type type, Type elementType) {
  if (auto tile = dyn_cast<RankedTensorType>(type))
    return tile.clone(elementType);
  return elementType;
}

Type withShape(Type type, ArrayRef<int64_t> shape) {
  Type element = getElementTypeOrSelf(type);
  return shape.empty() ? element : RankedTensorType::get(shape, element);
}

// This and getBasePointerType run before the op is verified, so they let a
// wrong type through for the verifier to report.
Type getPointeeTileType(Type pointers) {
  auto pointer = dyn_cast<PointerType>(getElementTypeOrSelf(pointers));
  return pointer ? withElementType(pointers, pointer.getPointeeType())
                 : pointers;
}

Type getBasePointerType(Type view) {
  auto type = dyn_cast<ViewType>(view);
  return type ? PointerType::get(type.getElementType()) : view;
}

Type getMaskType(Type type) {
  return withElementType(type, IntegerType::get(type.getContext(), 1));
}

bool isSameIgnoringEncoding(Type lhs, Type rhs) {
  return getShape(lhs) == getShape(rhs) &&
         getElementTypeOrSelf(lhs) == getElementTypeOrSelf(rhs);
}

std::string formatShape(ArrayRef<int64_t> shape) {
  if (shape.empty())
    return "a scalar";
  return llvm::join(llvm::map_range(shape, llvm::itostr), "x");
}

std::optional<ScaledFormat> getScaledFormat(Type element, Type scale,
                                            int64_t block) {
  bool isFP4 = isa<Float4E2M1FNType>(element);
  bool isCoded = isFP4 && scale.isInteger(8);
  if (isFP4 && (isCoded || isa<Float8E4M3FNType>(scale)) && block == 16)
    return ScaledFormat::NVFP4;
  if (!(isCoded || isa<Float8E8M0FNUType>(scale)) || block != 32)
    return std::nullopt;
  if (isFP4)
    return ScaledFormat::MXFP4;
  if (isa<Float8E4M3FNType, Float8E5M2Type>(element))
    return ScaledFormat::MXFP8;
  return std::nullopt;
}

bool canMultiply(ScaledFormat lhs, ScaledFormat rhs) {
  return (lhs == ScaledFormat::NVFP4) == (rhs == ScaledFormat::NVFP4);
}

} // namespace quartile::tile
