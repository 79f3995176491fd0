//===- InlineAsm.cpp - The user's own PTX ---------------------------------===//

#include "Support/Patterns.h"

#include "quartile/Dialect/Tile/IR/Tile.h"

using namespace mlir;
using namespace quartile;
using namespace quartile::lowering;

/// The type of the register that a constraint's letter stands for, or null.
static Type getRegisterType(Emitter &e, StringRef letter) {
  return llvm::StringSwitch<Type>(letter)
      .Case("b", e.getI1Type())
      .Cases({"c", "h"}, e.getI16Type())
      .Case("r", e.getI32Type())
      .Case("l", e.getI64Type())
      .Case("f", e.getF32Type())
      .Case("d", e.getF64Type())
      .Default(Type());
}

/// How many elements of `type` share a register, given `pack` of them.
static unsigned getElementsPerRegister(Type type, unsigned pack) {
  return std::clamp(32 / tile::getElementBitWidth(type), 1u, pack);
}

static Value toRegister(Emitter &e, const Fragment &elements, Type type) {
  SmallVector<Value> words = elements.getWords(e);
  Value bits =
      words.size() == 1 ? words[0] : e.bitcast(e.vector(words), e.getI64Type());
  return e.bitcast(e.resize(bits, type.getIntOrFloatBitWidth()), type);
}

static Fragment fromRegister(Emitter &e, Value value, Type type,
                             unsigned count) {
  Value bits = e.bitcast(
      value, e.getIntegerType(value.getType().getIntOrFloatBitWidth()));
  Fragment wide = Fragment::fromElements(e.getI64Type(), e.resize(bits, 64));
  return Fragment::fromWords(e, type, count, wide.getWords(e));
}

/// The types of the registers that the constraints list, results first.
static FailureOr<SmallVector<Type>> parseConstraints(Emitter &e,
                                                     tile::InlineAsmOp op) {
  SmallVector<StringRef> constraints(llvm::split(op.getConstraints(), ','));
  while (constraints.back().trim() == "~{memory}")
    constraints.pop_back();
  auto numResults = static_cast<size_t>(llvm::count_if(
      constraints, [](StringRef each) { return each.starts_with("="); }));
  SmallVector<Type> types;
  for (StringRef constraint : constraints) {
    StringRef letter = constraint.trim();
    bool isResult = letter.consume_front("=&") || letter.consume_front("=");
    size_t tied = 0;
    Type type = !isResult && llvm::to_integer(letter, tied) &&
                        tied < std::min(numResults, types.size())
                    ? types[tied]
                    : getRegisterType(e, letter);
    if (!type || isResult != (types.size() < numResults))
      return op.emitError()
             << "constraint '" << constraint << "' must be one of b, c, h, r, "
             << "l, f and d, and results must come first";
    types.push_back(type);
  }
  return types;
}

static Lowered lowerInlineAsm(Emitter &e, tile::InlineAsmOp op,
                              Operands<tile::InlineAsmOp> operands) {
  auto isBoolean = [](Type type) {
    return tile::getElementBitWidth(type) == 1;
  };
  if (op.getPack() > 1 && (llvm::any_of(op.getOperandTypes(), isBoolean) ||
                           llvm::any_of(op.getResultTypes(), isBoolean)))
    return op.emitError("inline assembly cannot pack booleans");
  FailureOr<SmallVector<Type>> types = parseConstraints(e, op);
  if (failed(types))
    return failure();
  unsigned pack = op.getPack(), size = 1;
  for (Type type :
       llvm::concat<Type>(op.getResultTypes(), op.getOperandTypes()))
    if (const LinearLayout *layout = tilegpu::getLayout(type))
      size = layout->getSize(Dim::Register);
  std::string constraints = op.getConstraints().str();
  llvm::erase(constraints, ' ');

  SmallVector<Fragment, 2> sources, results(op.getResultTypes());
  for (auto [type, values] :
       llvm::zip(op.getOperandTypes(), operands.getArgs()))
    sources.emplace_back(type, values);
  for (unsigned first = 0; first < size; first += pack) {
    // A thread with too few elements repeats some.
    SmallVector<Fragment, 2> groups;
    for (const Fragment &source : sources) {
      unsigned count = getElementsPerRegister(source.getElementType(), pack);
      for (unsigned start = first; start < first + pack; start += count)
        groups.push_back(source.gather(count, [&](unsigned index) {
          return (start + index) % source.size();
        }));
    }
    SmallVector<Value> inputs;
    for (auto [group, type] :
         llvm::zip(groups, ArrayRef(*types).take_back(groups.size())))
      inputs.push_back(toRegister(e, group, type));

    SmallVector<Value> outputs =
        e.assembly(op.getAssembly(), constraints,
                   ArrayRef(*types).drop_back(inputs.size()), inputs,
                   /*hasEffects=*/!op.getPure());
    ArrayRef<Value> left = outputs;
    for (Fragment &result : results) {
      Type type = result.getElementType();
      unsigned count = getElementsPerRegister(type, pack);
      while (result.size() < first + pack)
        result.append(
            fromRegister(e, left.consume_front(), type,
                         std::min(count, first + pack - result.size())));
    }
  }
  Lowered lowered;
  for (auto [type, result] : llvm::zip(op.getResultTypes(), results))
    lowered.results.push_back(result.slice(0, size).lower(e, type));
  return lowered;
}

void lowering::populateInlineAsmPatterns(Patterns &patterns) {
  patterns.add(lowerInlineAsm);
}
