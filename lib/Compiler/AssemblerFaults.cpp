//===- AssemblerFaults.cpp - PTX that ptxas gets wrong --------------------===//
//
// docs/internals/hardware-evidence.md gives the experiments behind these three
// faults.
//
// A lost operand. Up to release 13.0, `ptxas` takes the register operand of a
// `wgmma` to be dead after it if only later trips of its loop need it, and
// gives those registers to another `wgmma`. Up to 13.2 it also removes the
// copies that keep a loop from overwriting an operand that is still being read.
// So every word of the operand must be computed anew on each trip.
//
// A stray constant. `cvt` from e4m3 takes the high half of a register for free.
// If `ptxas` finds late that the register is constant, it converts some other
// number. So only what has surely been loaded is converted that way.
//
// A lost sign. Where `ptxas` joins two integer minima or maxima into one of
// three operands, it may drop the negation of one of those. So a negation that
// feeds them is spelled in a way that `ptxas` does not recognise.
//
//===----------------------------------------------------------------------===//

#include "AssemblerFaults.h"

#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/Analysis/LoopInfo.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/IntrinsicsNVPTX.h"
#include "llvm/IR/PatternMatch.h"

using namespace llvm;
using namespace quartile;

/// Bounds the search through the arithmetic behind a value.
static constexpr unsigned maxDepth = 12;

/// The text of `value` if it is inline PTX, or else nothing.
static StringRef getText(const Value *value) {
  const auto *call = dyn_cast<CallInst>(value);
  if (!call || !call->isInlineAsm())
    return {};
  return cast<InlineAsm>(call->getCalledOperand())->getAsmString();
}

static CallInst *createAssembly(IRBuilderBase &builder, StringRef text,
                                StringRef constraints, Type *result,
                                ArrayRef<Value *> operands, bool hasEffects) {
  auto types = map_to_vector(operands, std::mem_fn(&Value::getType));
  auto *type = FunctionType::get(result, types, /*isVarArg=*/false);
  return builder.CreateCall(InlineAsm::get(type, text, constraints, hasEffects),
                            operands);
}

//===--- Accesses that are always masked off ------------------------------===//

/// The lowering writes such an access as `@$predicate opcode ...`, and gives
/// the results their initial values in its last operands.
static bool dropIfMasked(CallInst &call) {
  auto *results = dyn_cast<StructType>(call.getType());
  unsigned count =
      results ? results->getNumElements() : !call.getType()->isVoidTy();
  StringRef text = getText(&call);
  unsigned predicate = 0;
  if (!text.consume_front("@$") || text.consumeInteger(10, predicate) ||
      text.find(';') + 1 != text.size() || predicate + 1 != call.arg_size() ||
      predicate < count ||
      !PatternMatch::match(call.getArgOperand(predicate - count),
                           PatternMatch::m_Zero()))
    return false;
  StringRef constraints =
      cast<InlineAsm>(call.getCalledOperand())->getConstraintString();
  if (count &&
      !constraints.ends_with("," + std::to_string(count - 1) + ",~{memory}"))
    return false;

  IRBuilder<> builder(&call);
  Value *fill = count ? PoisonValue::get(call.getType()) : nullptr;
  for (unsigned index : seq(count)) {
    Value *word = call.getArgOperand(call.arg_size() - count + index);
    fill = results ? builder.CreateInsertValue(fill, word, index) : word;
  }
  if (fill)
    call.replaceAllUsesWith(fill);
  call.eraseFromParent();
  return true;
}

PreservedAnalyses DropMaskedAccesses::run(Function &function,
                                          FunctionAnalysisManager &) {
  bool changed = false;
  for (Instruction &instruction : make_early_inc_range(instructions(function)))
    if (auto *call = dyn_cast<CallInst>(&instruction))
      changed |= dropIfMasked(*call);
  return changed ? PreservedAnalyses::none() : PreservedAnalyses::all();
}

//===--- The lost operand -------------------------------------------------===//

/// Whether `value` depends on something that cannot leave `loop`.
static bool varies(const Value *value, const Loop &loop, unsigned depth) {
  const auto *instruction = dyn_cast<Instruction>(value);
  if (!instruction || !loop.contains(instruction) || depth == maxDepth)
    return false;
  return isa<PHINode>(instruction) || instruction->mayReadOrWriteMemory() ||
         any_of(instruction->operands(), [&](const Value *operand) {
           return varies(operand, loop, depth + 1);
         });
}

/// Whether an instruction of `loop` writes `word` on each trip. Phis and
/// bitcasts are at most copies, which `ptxas` removes.
static bool isComputedIn(Value *word, const Loop &loop) {
  while (auto *copy = dyn_cast<BitCastInst>(word))
    word = copy->getOperand(0);
  if (isa<Constant>(word))
    return true; // `ptxas` makes these where they are used.
  return !isa<PHINode>(word) && varies(word, loop, 0);
}

/// Copies words of the operand in a way that `ptxas` can neither remove nor
/// hoist: it cannot know that `%smid` is small, or that it stays the same.
static void copyStaleOperands(CallInst &wgmma, const Loop &loop) {
  IRBuilder<> builder(&wgmma);
  Type *wordType = builder.getInt32Ty();
  Value *zero = nullptr;
  // The last arguments are tied to the results: sums, which may be integers
  // too.
  size_t sums =
      count_if(cast<InlineAsm>(wgmma.getCalledOperand())->ParseConstraints(),
               std::mem_fn(&InlineAsm::ConstraintInfo::hasMatchingInput));
  for (Use &word : drop_end(wgmma.args(), sums)) {
    if (word->getType() != wordType || isComputedIn(word, loop))
      continue;
    if (!zero)
      zero = createAssembly(builder, "mov.u32 $0, %smid; shr.u32 $0, $0, 31;",
                            "=r", wordType, {}, /*hasEffects=*/true);
    word.set(builder.CreateXor(word, zero));
  }
}

//===--- The stray constant -----------------------------------------------===//

/// Whether `value` is only bits moved from loads that have no predicate.
static bool isSurelyLoaded(const Value *value, unsigned depth = 0) {
  if (isa<LoadInst>(value) || getText(value).starts_with("ld."))
    return true;
  const auto *instruction = dyn_cast<Instruction>(value);
  const auto *intrinsic = dyn_cast<IntrinsicInst>(value);
  if (intrinsic && intrinsic->mayReadFromMemory())
    return true;
  bool movesBits =
      intrinsic
          ? is_contained<Intrinsic::ID>({Intrinsic::nvvm_prmt, Intrinsic::fshl},
                                        intrinsic->getIntrinsicID())
          : instruction &&
                (instruction->isBitwiseLogicOp() || instruction->isShift() ||
                 isa<CastInst, ExtractValueInst, ExtractElementInst,
                     InsertElementInst, ShuffleVectorInst>(instruction));
  if (!movesBits || depth == maxDepth)
    return false;
  auto sources = make_filter_range(instruction->operand_values(),
                                   std::not_fn(IsaPred<Constant>));
  return !sources.empty() && all_of(sources, [&](const Value *source) {
    return isSurelyLoaded(source, depth + 1);
  });
}

/// Converts from the low half of a register.
static void convertFromLowHalf(CallInst &conversion) {
  IRBuilder<> builder(&conversion);
  Type *wordType = builder.getInt32Ty();
  Value *codes = conversion.getArgOperand(0), *word = nullptr;
  if (!PatternMatch::match(
          codes, PatternMatch::m_Trunc(PatternMatch::m_Value(word))) ||
      word->getType() != wordType)
    word = builder.CreateZExt(codes, wordType);
  Value *pair = createAssembly(builder,
                               "{ .reg .b16 codes; cvt.u16.u32 codes, $1; "
                               "cvt.rn.f16x2.e4m3x2 $0, codes; }",
                               "=r,r", wordType, word, /*hasEffects=*/false);
  cast<CallInst>(pair)->setDoesNotAccessMemory();
  conversion.replaceAllUsesWith(
      builder.CreateBitCast(pair, conversion.getType()));
  conversion.eraseFromParent();
}

//===--- The lost sign ----------------------------------------------------===//

static void hideNegations(MinMaxIntrinsic &extremum) {
  IRBuilder<> builder(&extremum);
  for (Use &operand : extremum.args()) {
    Value *source = nullptr;
    if (operand->getType()->isIntegerTy(32) &&
        PatternMatch::match(operand.get(),
                            PatternMatch::m_Neg(PatternMatch::m_Value(source))))
      operand.set(createAssembly(builder, "add.s32 $0, $1, -1; not.b32 $0, $0;",
                                 "=r,r", source->getType(), source,
                                 /*hasEffects=*/false));
  }
}

PreservedAnalyses AvoidAssemblerFaults::run(Function &function,
                                            FunctionAnalysisManager &analyses) {
  const LoopInfo &loops = analyses.getResult<LoopAnalysis>(function);
  for (Instruction &instruction :
       make_early_inc_range(instructions(function))) {
    auto *call = dyn_cast<CallInst>(&instruction);
    if (!call)
      continue;
    const Loop *loop = loops.getLoopFor(call->getParent());
    if (loop && getText(call).contains("wgmma.mma_async"))
      copyStaleOperands(*call, *loop);
    else if (call->getIntrinsicID() == Intrinsic::nvvm_e4m3x2_to_f16x2_rn &&
             !isSurelyLoaded(call->getArgOperand(0)))
      convertFromLowHalf(*call);
    else if (auto *extremum = dyn_cast<MinMaxIntrinsic>(call))
      hideNegations(*extremum);
  }
  return PreservedAnalyses::none();
}
