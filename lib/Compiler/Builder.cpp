//===- Builder.cpp - Building tile IR from outside MLIR -------------------===//

#include "quartile/Compiler/Builder.h"

#include "Context.h"
#include "InputChecks.h"

#include "quartile/Dialect/Tile/IR/Tile.h"

#include "mlir/AsmParser/AsmParser.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Verifier.h"

using namespace mlir;

struct quartile::Builder::State {
  State() {
    context
        ->loadDialect<arith::ArithDialect, func::FuncDialect, math::MathDialect,
                      scf::SCFDialect, tile::TileDialect>();
    context->getDiagEngine().registerHandler(
        [this](mlir::Diagnostic &diagnostic) {
          diagnostics.push_back(exportDiagnostic(diagnostic));
        });
    blocks.push_back(module->getBody());
  }

  ~State() {
    // After an error, blocks that no op has taken use each other's values.
    llvm::erase_if(blocks, [](Block *block) { return block->getParent(); });
    for (Block *block : blocks)
      block->dropAllDefinedValueUses();
    module->getOperation()->dropAllDefinedValueUses();
    for (Block *block : blocks)
      block->dropAllReferences();
    for (Block *block : blocks)
      delete block;
  }

  Type getType(const std::string &text) {
    Type &type = types[text];
    if (!type)
      type = parseType(text, context.get());
    return type;
  }

  std::vector<ValueId> addValues(ValueRange range) {
    std::vector<ValueId> ids;
    for (Value value : range) {
      ids.push_back(values.size());
      values.push_back(value);
    }
    return ids;
  }

  LocationId addLocation(Location location) {
    locations.push_back(location);
    return locations.size() - 1;
  }

  std::unique_ptr<MLIRContext> context = createContext();
  OwningOpRef<ModuleOp> module =
      ModuleOp::create(UnknownLoc::get(context.get()));
  std::vector<Block *> blocks;
  std::vector<Location> locations;
  std::vector<Value> values;
  llvm::StringMap<Type> types;
  std::vector<Diagnostic> diagnostics;
};

static LogicalResult inferResultTypes(OperationState &op) {
  auto *inference = op.name.getInterface<InferTypeOpInterface>();
  if (!inference)
    return emitError(op.location)
           << op.name << " cannot infer its result types";
  MLIRContext *context = op.getContext();
  // An op sorts its attributes into properties, where inference expects them.
  OwningOpRef<Operation *> probe =
      Operation::create(op.location, op.name, {}, {},
                        op.attributes.getDictionary(context), nullptr, {}, 0);
  return inference->inferReturnTypes(
      context, op.location, op.operands, probe.get()->getRawDictionaryAttrs(),
      probe.get()->getPropertiesStorage(), {}, op.types);
}

/// Verifies `op` alone. A terminator waits for its parent, which reads it.
static LogicalResult verifyNew(Operation *op) {
  if (op->hasTrait<OpTrait::IsTerminator>())
    return success();
  OperationName name = op->getName();
  return success(succeeded(name.verifyInvariants(op)) &&
                 succeeded(name.verifyRegionInvariants(op)));
}

namespace quartile {

Builder::Builder() : state(std::make_unique<State>()) {}

Builder::~Builder() = default;

Builder::LocationId Builder::addLocation(const SourceLocation &range,
                                         std::optional<LocationId> caller) {
  Location location =
      FileLineColRange::get(state->context.get(), range.file, range.line,
                            range.column, range.endLine, range.endColumn);
  if (caller)
    location = CallSiteLoc::get(location, state->locations.at(*caller));
  return state->addLocation(location);
}

Builder::LocationId Builder::nameLocation(LocationId location,
                                          const std::string &name) {
  return state->addLocation(
      NameLoc::get(StringAttr::get(state->context.get(), name),
                   state->locations.at(location)));
}

std::optional<Builder::BlockId>
Builder::addBlock(const std::vector<std::string> &types,
                  const std::vector<LocationId> &locations) {
  Block *block = state->blocks.emplace_back(new Block);
  for (auto [index, text] : llvm::enumerate(types)) {
    Type type = state->getType(text);
    if (!type)
      return std::nullopt;
    block->addArgument(type, state->locations.at(locations.at(index)));
  }
  return state->blocks.size() - 1;
}

std::vector<Builder::ValueId> Builder::getArguments(BlockId block) {
  return state->addValues(state->blocks.at(block)->getArguments());
}

std::optional<std::vector<Builder::ValueId>>
Builder::create(BlockId block, LocationId location, const std::string &name,
                const std::vector<ValueId> &operands,
                const std::optional<std::vector<std::string>> &types,
                const std::map<std::string, std::string> &attributes,
                const std::vector<BlockId> &regions) {
  OperationState request(state->locations.at(location), name);
  if (!request.name.isRegistered()) {
    emitError(request.location) << "there is no op named " << name;
    return std::nullopt;
  }
  for (ValueId operand : operands)
    request.addOperands(state->values.at(operand));
  for (const auto &[key, text] : attributes) {
    Attribute value = parseAttribute(text, state->context.get());
    if (!value)
      return std::nullopt;
    request.addAttribute(key, value);
  }
  if (types)
    for (const std::string &text : *types)
      request.types.push_back(state->getType(text));
  if (types ? llvm::is_contained(request.types, Type())
            : failed(inferResultTypes(request)))
    return std::nullopt;

  Block *parent = state->blocks.at(block);
  auto bodies = llvm::map_to_vector(
      regions, [&](BlockId id) { return state->blocks.at(id); });
  for (Block *body : bodies)
    request.addRegion()->push_back(body);
  Operation *op = Operation::create(request);
  parent->push_back(op);
  if (failed(verifyNew(op)))
    return std::nullopt;
  return state->addValues(op->getResults());
}

std::vector<int64_t> Builder::getShape(ValueId value) const {
  return tile::getShape(state->values.at(value).getType());
}

std::optional<std::string> Builder::formatFloat(double value,
                                                const std::string &type) {
  auto floatType = dyn_cast_if_present<FloatType>(state->getType(type));
  if (!floatType) {
    emitError(state->module->getLoc()) << type << " is not a float type";
    return std::nullopt;
  }
  // Like the GPU's conversions, the narrow types saturate, and E8M0 has no
  // sign.
  const llvm::fltSemantics &semantics = floatType.getFloatSemantics();
  if (floatType.getWidth() <= 8) {
    double largest = APFloat::getLargest(semantics).convertToDouble();
    if (std::isnan(value) && !APFloat::semanticsHasNaN(semantics))
      value = largest;
    value = std::clamp(value, -largest, largest);
    if (!APFloat::semanticsHasSignedRepr(semantics))
      value = std::max(std::abs(value),
                       APFloat::getSmallest(semantics).convertToDouble());
  }
  APFloat rounded(value);
  bool isInexact = false;
  rounded.convert(semantics, APFloat::rmNearestTiesToEven, &isInexact);
  return "0x" + llvm::utohexstr(rounded.bitcastToAPInt().getZExtValue()) +
         " : " + type;
}

std::optional<std::string> Builder::finish() {
  for (auto kernel : state->module->getOps<func::FuncOp>())
    if (isReservedName(kernel.getName()))
      kernel.setName(("kernel_" + kernel.getName()).str());
  if (failed(verify(*state->module)))
    return std::nullopt;
  return printWithLocations(*state->module);
}

std::vector<Diagnostic> Builder::takeDiagnostics() {
  return std::exchange(state->diagnostics, {});
}

} // namespace quartile
