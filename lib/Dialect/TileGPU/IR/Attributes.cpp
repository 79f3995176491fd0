//===- Attributes.cpp - Layouts as attributes -----------------------------===//

#include "quartile/Dialect/TileGPU/IR/TileGPU.h"
#include "quartile/Layout/NamedLayouts.h"

#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace quartile;
using namespace quartile::tilegpu;

using Storage = LinearLayout::Storage;

#define GET_ATTRDEF_CLASSES
#include "quartile/Dialect/TileGPU/IR/Attributes.cpp.inc"

static constexpr unsigned maxElementBits = 24;
static constexpr unsigned maxBases = 32;

void TileGPUDialect::registerAttributes() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "quartile/Dialect/TileGPU/IR/Attributes.cpp.inc"
      >();
}

static SmallVector<Dim, 3> getDims(Storage storage) {
  switch (storage) {
  case Storage::Registers:
    return {Dim::Register, Dim::Lane, Dim::Warp};
  case Storage::SharedMemory:
    return {Dim::Offset};
  case Storage::TensorMemory:
    return {Dim::Lane, Dim::Column};
  }
  llvm_unreachable("unknown storage");
}

static ParseResult parseShape(AsmParser &parser,
                              SmallVectorImpl<int64_t> &shape) {
  SMLoc loc = parser.getCurrentLocation();
  if (parser.parseDimensionList(shape, /*allowDynamic=*/false,
                                /*withTrailingX=*/false))
    return failure();
  unsigned bits = 0;
  for (int64_t extent : shape)
    bits += llvm::Log2_64_Ceil(extent);
  if (shape.empty() || !llvm::all_of(shape, llvm::isPowerOf2_64) ||
      bits > maxElementBits)
    return parser.emitError(loc)
           << "a layout's extents must be powers of two, with at most 2^"
           << maxElementBits << " elements in all";
  return success();
}

/// Parses `[[0, 1], [0, 2]]` into elements of `tile`.
static ParseResult parseBases(AsmParser &parser, const LinearLayout &tile,
                              SmallVectorImpl<uint32_t> &bases) {
  constexpr auto square = AsmParser::Delimiter::Square;
  return parser.parseCommaSeparatedList(square, [&]() -> ParseResult {
    SMLoc loc = parser.getCurrentLocation();
    SmallVector<int64_t> coordinates;
    if (parser.parseCommaSeparatedList(square, [&] {
          return parser.parseInteger(coordinates.emplace_back());
        }))
      return failure();
    if (coordinates.size() != tile.getRank() ||
        tile.getCoordinates(tile.getElement(coordinates)) != coordinates)
      return parser.emitError(loc)
             << "basis [" << coordinates << "] is not an element of the tile";
    bases.push_back(tile.getElement(coordinates));
    return success();
  });
}

Attribute LayoutAttr::parse(AsmParser &parser, Type) {
  SMLoc loc = parser.getCurrentLocation();
  SmallVector<int64_t> shape;
  if (parser.parseLess() || parseShape(parser, shape))
    return {};

  LinearLayout tile(Storage::Registers, shape);
  Storage storage = Storage::Registers;
  PerDim<SmallVector<uint32_t>> bases;
  while (succeeded(parser.parseOptionalComma())) {
    StringRef name;
    if (parser.parseKeyword(&name) || parser.parseEqual())
      return {};
    const Dim *dim =
        llvm::find_if(allDims, [&](Dim d) { return getDimName(d) == name; });
    if (dim == allDims.end()) {
      parser.emitError(loc) << "a position has no index '" << name << "'";
      return {};
    }
    if (parseBases(parser, tile, bases[*dim]))
      return {};
    if (*dim == Dim::Offset)
      storage = Storage::SharedMemory;
    if (*dim == Dim::Column)
      storage = Storage::TensorMemory;
  }
  if (parser.parseGreater())
    return {};

  LinearLayout map(storage, shape);
  for (Dim dim : allDims)
    map.setBases(dim, bases[dim]);
  return parser.getChecked<LayoutAttr>(loc, parser.getContext(), map);
}

void LayoutAttr::print(AsmPrinter &printer) const {
  const LinearLayout &map = getMap();
  printer << '<';
  printer.printDimensionList(map.getShape());
  for (Dim dim : getDims(map.getStorage())) {
    printer << ", " << getDimName(dim) << " = [";
    llvm::interleaveComma(map.getBases(dim), printer, [&](uint32_t basis) {
      printer << '[';
      llvm::interleaveComma(map.getCoordinates(basis), printer);
      printer << ']';
    });
    printer << ']';
  }
  printer << '>';
}

static LogicalResult
verifyRegisters(function_ref<InFlightDiagnostic()> emitError,
                const LinearLayout &map) {
  if (map.getSize(Dim::Lane) != warpSize)
    return emitError() << "a warp has 32 lanes, not " << map.getSize(Dim::Lane);
  uint32_t seen = 0;
  for (Dim dim : getDims(Storage::Registers)) {
    for (uint32_t basis : map.getBases(dim)) {
      bool isCopy = !basis && dim != Dim::Register;
      if (!isCopy && (!llvm::isPowerOf2_32(basis) || (seen & basis)))
        return emitError() << getDimName(dim) << " basis ["
                           << map.getCoordinates(basis)
                           << "] is not a new power of two along one axis";
      seen |= basis;
    }
  }
  return success();
}

LogicalResult LayoutAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                                 LinearLayout map) {
  unsigned numBases = 0;
  for (Dim dim : allDims) {
    numBases += map.getBases(dim).size();
    if (!map.getBases(dim).empty() &&
        !llvm::is_contained(getDims(map.getStorage()), dim))
      return emitError() << "index '" << getDimName(dim)
                         << "' does not go with the layout's others";
  }
  if (numBases >= maxBases)
    return emitError() << "a layout must have fewer than " << maxBases
                       << " bases";
  if (!map.coversTile())
    return emitError() << "some elements of the tile have no position";
  if (isPadded(map))
    map = removePadding(map);
  if (map.getCopyMask(Dim::Offset) || map.getCopyMask(Dim::Column))
    return emitError() << "offsets and columns must hold distinct elements";
  if (map.getStorage() == Storage::Registers)
    return verifyRegisters(emitError, map);
  return success();
}
