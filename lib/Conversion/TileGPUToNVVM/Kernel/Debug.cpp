//===- Debug.cpp - Assertions and printing --------------------------------===//
//
// Both call functions that the driver provides. Any call makes `ptxas` wait for
// each `wgmma` before the next, so in a kernel with those an assertion traps.
//
//===----------------------------------------------------------------------===//

#include "Arithmetic/Casts.h"
#include "Support/Patterns.h"

#include "quartile/Analysis/ControlFlow.h"
#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/TileGPU/Analysis/Exchange.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace quartile;
using namespace quartile::lowering;

static Type getPointerType(Emitter &e) {
  return LLVM::LLVMPointerType::get(e.getContext());
}

static Value getString(Emitter &e, ModuleOp module, StringRef text) {
  std::string name = llvm::formatv("quartile_text_{0}",
                                   module.getBody()->getOperations().size());
  auto builder = OpBuilder::atBlockBegin(module.getBody());
  auto global = LLVM::GlobalOp::create(
      builder, e.getLoc(),
      LLVM::LLVMArrayType::get(e.getI8Type(), text.size() + 1),
      /*isConstant=*/true, LLVM::Linkage::Internal, name,
      e.getStringAttr(text.str() + '\0'),
      /*alignment=*/1, globalSpace);
  return LLVM::AddrSpaceCastOp::create(e, getPointerType(e),
                                       LLVM::AddressOfOp::create(e, global));
}

static void call(Emitter &e, ModuleOp module, StringRef name, Type result,
                 ValueRange arguments) {
  auto type = LLVM::LLVMFunctionType::get(
      result, llvm::to_vector(arguments.getTypes()));
  if (!module.lookupSymbol(name)) {
    auto builder = OpBuilder::atBlockBegin(module.getBody());
    LLVM::LLVMFuncOp::create(builder, module.getLoc(), name, type);
  }
  LLVM::CallOp::create(e, type, name, arguments);
}

static Lowered lowerAssert(Emitter &e, tile::AssertOp op,
                           Operands<tile::AssertOp> operands, bool mayCall) {
  auto module = op->getParentOfType<ModuleOp>();
  Value holds;
  for (Value condition :
       SetVector<Value>(llvm::from_range, operands.getCondition()))
    holds = e.both(holds, condition);
  Value isFirst = e.isFirstHolder(
      tilegpu::getThreadLayout(op.getCondition().getType(), op));
  auto source = op.getLoc()->findInstanceOf<FileLineColRange>();
  e.when(e.both(isFirst, e.bitXor(holds, 1)), [&] {
    if (!mayCall)
      return e.trap(op.getMessage());
    call(e, module, "__assertfail", e.getType<LLVM::LLVMVoidType>(),
         {getString(e, module, op.getMessage()),
          getString(e, module,
                    source ? source.getFilename().getValue() : "unknown"),
          e.i32(source ? source.getStartLine() : 0),
          getString(e, module,
                    op->getParentOfType<LLVM::LLVMFuncOp>().getName()),
          /*character size*/ e.i64(1)});
  });
  return {};
}

namespace {
/// Prints lines that start with the program's position and the user's prefix.
class Printer {
public:
  Printer(Emitter &e, tile::PrintOp op)
      : e(e), op(op), module(op->getParentOfType<ModuleOp>()) {
    for (int axis : {0, 1, 2})
      program.push_back(tile::ProgramIdOp::create(e, e.getI32Type(), axis));
    prefix = getString(e, module, op.getPrefix());
  }

  void printPrefix();
  void printOperand(unsigned number, ValueRange values);

private:
  std::pair<std::string, SmallVector<Value>>
  formatElements(const Fragment &fragment, bool isSigned);
  void print(Value format, ValueRange arguments);

  Emitter &e;
  tile::PrintOp op;
  ModuleOp module;
  SmallVector<Value> program;
  Value prefix;
  /// The local memory that carries the arguments, by their type.
  DenseMap<Type, Value> buffers;
};
} // namespace

void Printer::print(Value format, ValueRange arguments) {
  auto all =
      llvm::to_vector(llvm::concat<Value>(ValueRange(program), arguments));
  auto type = LLVM::LLVMStructType::getLiteral(
      e.getContext(), llvm::to_vector(ValueRange(all).getTypes()));
  Value &buffer = buffers[type];
  if (!buffer) {
    OpBuilder::InsertionGuard guard(e);
    e.setInsertionPointToStart(
        &op->getParentOfType<LLVM::LLVMFuncOp>().front());
    buffer = LLVM::AllocaOp::create(e, getPointerType(e), type, e.i32(1));
  }
  Value record = LLVM::UndefOp::create(e, type);
  for (auto [index, argument] : llvm::enumerate(all))
    record = LLVM::InsertValueOp::create(e, record, argument,
                                         static_cast<int64_t>(index));
  LLVM::StoreOp::create(e, record, buffer);
  call(e, module, "vprintf", e.getI32Type(), {format, buffer});
}

/// The format of an element, and each as the 64 bits that the format takes.
std::pair<std::string, SmallVector<Value>>
Printer::formatElements(const Fragment &fragment, bool isSigned) {
  Type type = fragment.getElementType();
  if (isa<tile::PointerType>(type))
    return {"%p", fragment.getElements(e)};
  if (isa<FloatType>(type) && !op.getHex())
    return {"%f", convertFloats(e, fragment, e.getF64Type()).getElements(e)};
  unsigned bits = type.getIntOrFloatBitWidth();
  isSigned &= !op.getHex() && bits > 1;
  auto values =
      llvm::map_to_vector(fragment.getElements(e), [&](Value element) -> Value {
        element = e.bitcast(
            element,
            e.getIntegerType(element.getType().getIntOrFloatBitWidth()));
        if (isSigned && bits < 64)
          return LLVM::SExtOp::create(e, e.getI64Type(), element);
        return e.resize(element, 64);
      });
  if (op.getHex())
    return {llvm::formatv("0x%0{0}llx", llvm::divideCeil(bits, 4)), values};
  return {isSigned ? "%lld" : "%llu", values};
}

void Printer::printPrefix() {
  e.when(e.eq(e.getThreadId(), 0),
         [&] { print(getString(e, module, "pid (%u, %u, %u) %s\n"), prefix); });
}

void Printer::printOperand(unsigned number, ValueRange values) {
  Type type = op.getOperand(number).getType();
  LinearLayout layout = tilegpu::getThreadLayout(type, op);
  size_t rank = tile::getShape(type).size();
  auto [elementFormat, elements] =
      formatElements(Fragment(type, values), op.getIsSigned()[number]);
  std::string label = op.getNumOperands() > 1
                          ? llvm::formatv("(operand {0}) ", number).str()
                          : "";
  Value format =
      getString(e, module,
                "pid (%u, %u, %u) idx (" +
                    llvm::join(SmallVector<StringRef>(rank, "%u"), ", ") +
                    ") %s " + label + elementFormat + "\n");

  e.when(e.isFirstHolder(layout), [&] {
    for (auto [index, element] : llvm::enumerate(elements)) {
      SmallVector<Value> arguments;
      for (unsigned axis : llvm::seq(rank)) {
        auto along = [&](uint32_t at) {
          return layout.getCoordinate(at, axis);
        };
        arguments.push_back(e.add(e.applyToThread(layout, along),
                                  along(layout.apply(Dim::Register, index))));
      }
      arguments.append({prefix, element});
      print(format, arguments);
    }
  });
}

static Lowered lowerPrint(Emitter &e, tile::PrintOp op,
                          Operands<tile::PrintOp> operands) {
  Printer printer(e, op);
  if (op.getArgs().empty())
    printer.printPrefix();
  for (auto [number, values] : llvm::enumerate(operands.getArgs()))
    printer.printOperand(number, values);
  return {};
}

void lowering::populateDebugPatterns(Patterns &patterns, ModuleOp module) {
  bool hasWgmma = contains<tilegpu::WgmmaOp>(module);
  patterns.addCallable<tile::AssertOp>(
      [=](Emitter &e, tile::AssertOp op, Operands<tile::AssertOp> operands) {
        return lowerAssert(e, op, operands, /*mayCall=*/!hasWgmma);
      });
  patterns.add(lowerPrint);
}
