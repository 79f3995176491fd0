//===- GlobalMemory.cpp - Loads, stores and atomics -----------------------===//
//
// These are inline PTX, since LLVM has no predicated access: a branch around
// each would keep a thread's loads from being in flight together.
//
//===----------------------------------------------------------------------===//

#include "ConvertLayout.h"
#include "Support/Patterns.h"

#include "quartile/Dialect/Tile/IR/Tile.h"
#include "quartile/Dialect/TileGPU/Analysis/Aliasing.h"
#include "quartile/Dialect/TileGPU/Analysis/Exchange.h"
#include "quartile/Dialect/TileGPU/Analysis/GlobalAccess.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace quartile;
using namespace quartile::lowering;

using tile::MemoryOrder;

namespace {
/// What the analyses say of an access, taken before the IR starts to change.
struct AccessPlan {
  LinearLayout layout;
  /// `layout` with the elements of one instruction in its first registers.
  LinearLayout ordered;
  unsigned width = 1;
  bool sharesResult = false;
  /// Whether memory that the op reads stays the same while the kernel runs.
  bool isReadOnly = false;
  /// Whether L2 should fetch the neighbours of what the op reads.
  bool readsAhead = false;
};

/// Emits the instructions of one access.
class Access {
public:
  Access(Emitter &e, Operation *op, const AccessPlan &plan, ValueRange pointers,
         ValueRange mask, bool isOnce)
      : e(e), plan(plan),
        pointers(order(op->getOperand(0).getType(), pointers)),
        type(tile::getPointeeTileType(op->getOperand(0).getType())),
        bits(plan.width * tile::getElementBitWidth(type)),
        mask(order(tile::getMaskType(type), mask)),
        isFirstHolder(isOnce ? e.isFirstHolder(plan.layout) : Value()) {}

  /// Emits `opcode result, [address], data...` for each vector. Where nothing
  /// is read the result is `fill`, or zero.
  Lowered emit(const Twine &opcode, bool hasResult, ArrayRef<ValueRange> data,
               ValueRange fill = {});

  /// The type suffix of an instruction that moves plain bits.
  std::string getBitsSuffix() const;
  unsigned getNumWords() const { return llvm::divideCeil(bits, 32); }
  bool isSingle() const { return pointers.size() == plan.width; }

  /// The width of the registers that the instruction takes.
  unsigned registerBits = 32;
  /// Whether `opcode` is a compare-and-swap, to be repeated until it has added
  /// the one bf16 of data.
  bool addsBySwaps = false;

private:
  Fragment order(Type of, ValueRange values) const;
  SmallVector<Value> toRegisters(const Fragment &fragment, unsigned first);
  Fragment fromRegisters(ArrayRef<Value> registers);

  Emitter &e;
  const AccessPlan &plan;
  Fragment pointers;
  Type type;
  unsigned bits;
  Fragment mask;
  Value isFirstHolder;
};
} // namespace

Fragment Access::order(Type of, ValueRange values) const {
  return values.empty()
             ? Fragment(of)
             : reorder(Fragment(of, values), plan.layout, plan.ordered);
}

std::string Access::getBitsSuffix() const {
  if (bits < 32)
    return llvm::formatv(".u{0}", bits);
  if (bits == registerBits)
    return llvm::formatv(".b{0}", bits);
  return llvm::formatv(".v{0}.b32", getNumWords());
}

SmallVector<Value> Access::toRegisters(const Fragment &fragment,
                                       unsigned first) {
  Type registerType = e.getIntegerType(registerBits);
  if (fragment.size() == 0)
    return SmallVector<Value>(llvm::divideCeil(bits, registerBits),
                              e.constant(registerType, 0));
  SmallVector<Value> words = fragment.slice(first, plan.width).getWords(e);
  if (registerBits == 64)
    return {e.bitcast(e.vector(words), registerType)};
  return llvm::map_to_vector(
      words, [&](Value word) { return e.resize(word, registerBits); });
}

Fragment Access::fromRegisters(ArrayRef<Value> registers) {
  if (registerBits == 64)
    return Fragment::fromWords(
        e, type, 1,
        Fragment::fromElements(e.getI64Type(), registers).getWords(e));
  return Fragment::fromWords(e, type, plan.width,
                             llvm::map_to_vector(registers, [&](Value value) {
                               return e.resize(value, 32);
                             }));
}

/// `$0` is the old value, `$1` the address, `$2` the addend and `$3` any guard.
static std::string formatAddBySwaps(const Twine &swap, bool isGuarded) {
  return ("{ .reg .b16 one, addend, expected, sum; .reg .pred again; " +
          Twine(isGuarded ? "@!$3 bra done; " : "") +
          "mov.b16 one, 0x3F80; mov.b16 addend, $2; mov.b16 $0, 0; "
          "retry: mov.b16 expected, $0; "
          "fma.rn.bf16 sum, expected, one, addend; " +
          swap +
          " $0, [$1], expected, sum; setp.ne.b16 again, $0, expected; "
          "@again bra retry; done: }")
      .str();
}

Lowered Access::emit(const Twine &opcode, bool hasResult,
                     ArrayRef<ValueRange> data, ValueRange fill) {
  auto sources = llvm::map_to_vector<2>(
      data, [&](ValueRange values) { return order(type, values); });
  Fragment others = order(type, fill), result(type);
  unsigned count = llvm::divideCeil(bits, registerBits);
  SmallVector<Type> types(hasResult ? count : 0,
                          e.getIntegerType(registerBits));

  for (unsigned first = 0; first < pointers.size(); first += plan.width) {
    SmallVector<Value> operands = {pointers.getElement(e, first)};
    std::string text = opcode.str() + " ";
    if (hasResult)
      text += formatOperands(0, count) + ", ";
    text += "[" + formatOperands(types.size(), 1) + "]";
    for (const Fragment &source : sources) {
      text += ", " + formatOperands(types.size() + operands.size(), count);
      operands.append(toRegisters(source, first));
    }
    Value guard = e.both(isFirstHolder,
                         mask.size() ? mask.getElement(e, first) : Value());
    if (guard) {
      text.insert(0, "@" + formatOperands(types.size() + operands.size(), 1) +
                         " ");
      operands.push_back(guard);
      if (hasResult)
        operands.append(toRegisters(others, first));
    }
    SmallVector<Value> registers = e.ptx(
        addsBySwaps ? formatAddBySwaps(opcode, guard != nullptr) : text + ";",
        types, operands, /*hasEffects=*/true, guard ? types.size() : 0);
    if (hasResult)
      result.append(fromRegisters(registers));
  }
  if (!hasResult)
    return {};
  result = reorder(result, plan.ordered, plan.layout);
  if (plan.sharesResult)
    result = shareFromFirstHolders(e, result, plan.layout);
  return result.lower(e, type);
}

/// PTX takes a cache operator or an eviction priority, but not both.
static std::string getCacheSuffix(tile::CacheModifier cache,
                                  tile::EvictionPolicy evict) {
  if (cache != tile::CacheModifier::None)
    return ("." + stringifyEnum(cache)).str();
  if (evict == tile::EvictionPolicy::Stream)
    return ".L1::no_allocate";
  if (evict != tile::EvictionPolicy::Normal)
    return (".L1::evict_" + stringifyEnum(evict)).str();
  return "";
}

static Lowered lowerLoad(Emitter &e, tile::LoadOp op,
                         Operands<tile::LoadOp> operands,
                         const AccessPlan &plan) {
  // Copies of a volatile value could differ, so one thread reads it for all.
  Access access(e, op, plan, operands.getPtr(), operands.getMask(),
                /*isOnce=*/op.getIsVolatile());
  std::string opcode = op.getIsVolatile() ? "ld.volatile.global" : "ld.global";
  // `ptxas` may move a non-coherent load above stores.
  if (plan.isReadOnly && op.getCache() == tile::CacheModifier::None)
    opcode += ".nc";
  if (!op.getIsVolatile())
    opcode += getCacheSuffix(op.getCache(), op.getEvict());
  if (plan.readsAhead)
    opcode += ".L2::256B";
  return access.emit(opcode + access.getBitsSuffix(), /*hasResult=*/true, {},
                     operands.getOther());
}

static Lowered lowerStore(Emitter &e, tile::StoreOp op,
                          Operands<tile::StoreOp> operands,
                          const AccessPlan &plan) {
  Access access(e, op, plan, operands.getPtr(), operands.getMask(),
                /*isOnce=*/true);
  return access.emit("st.global" +
                         getCacheSuffix(op.getCache(), op.getEvict()) +
                         access.getBitsSuffix(),
                     /*hasResult=*/false, operands.getValue());
}

static std::string getOperation(tile::AtomicKind kind, Type element,
                                unsigned width) {
  using enum tile::AtomicKind;
  unsigned bits = element.getIntOrFloatBitWidth();
  switch (kind) {
  case FAdd: {
    unsigned words = width * bits / 32;
    std::string vector =
        words > 1 && bits < 64 ? llvm::formatv(".v{0}", words).str() : "";
    if (bits > 16)
      return llvm::formatv("add{0}.f{1}", vector, bits);
    return llvm::formatv("add.noftz{0}.{1}{2}", vector,
                         element.isF16() ? "f16" : "bf16",
                         width > 1 ? "x2" : "");
  }
  case Add:
    return llvm::formatv("add.u{0}", bits);
  case Max:
  case Min:
    return llvm::formatv("{0}.s{1}", stringifyEnum(kind), bits);
  case UMax:
  case UMin:
    return llvm::formatv("{0}.u{1}", stringifyEnum(kind).drop_front(), bits);
  case And:
  case Or:
  case Xor:
    return llvm::formatv("{0}.b{1}", stringifyEnum(kind), bits);
  case Exchange:
    return llvm::formatv("exch.b{0}", bits);
  case Load:
  case Store:
    break;
  }
  llvm_unreachable("not an update");
}

/// A thread's several instructions are relaxed, between one pair of fences.
template <typename Op>
static Lowered emitAtomic(Emitter &e, Op op, Access &access, unsigned width,
                          StringRef operation, bool hasReduction,
                          ArrayRef<ValueRange> data) {
  unsigned bits = tile::getElementBitWidth(op.getType());
  access.registerBits = width == 1 ? bits : 32;
  StringRef scope = stringifyEnum(op.getScope());
  MemoryOrder order = op.getOrder();
  auto fenceFor = [&](MemoryOrder side) {
    if (!access.isSingle() &&
        (order == side || order == MemoryOrder::AcquireRelease))
      e.ptx("fence.acq_rel." + scope + ";", {}, {}, /*hasEffects=*/true);
  };
  bool hasResult =
      !hasReduction || !op->use_empty() ||
      (order != MemoryOrder::Relaxed && order != MemoryOrder::Release);
  fenceFor(MemoryOrder::Release);
  Lowered lowered = access.emit(
      llvm::formatv(
          "{0}.{1}.{2}.global.{3}", hasResult ? "atom" : "red",
          stringifyEnum(access.isSingle() ? order : MemoryOrder::Relaxed),
          scope, operation),
      hasResult, data);
  fenceFor(MemoryOrder::Acquire);
  if (!hasResult)
    lowered.results.emplace_back();
  return lowered;
}

static bool addsBySwaps(tile::AtomicRMWOp op, const Target &target) {
  return op.getKind() == tile::AtomicKind::FAdd &&
         getElementTypeOrSelf(op.getType()).isBF16() && !target.hasWideAtomics;
}

static Lowered lowerAtomic(Emitter &e, tile::AtomicRMWOp op,
                           Operands<tile::AtomicRMWOp> operands,
                           const AccessPlan &plan) {
  Access access(e, op, plan, operands.getPtr(), operands.getMask(),
                /*isOnce=*/true);
  auto spell = [&](StringRef opcode) {
    return llvm::formatv("{0}.{1}.{2}.global{3}", opcode,
                         stringifyEnum(op.getOrder()),
                         stringifyEnum(op.getScope()), access.getBitsSuffix())
        .str();
  };
  if (op.getKind() == tile::AtomicKind::Load ||
      op.getKind() == tile::AtomicKind::Store) {
    // The two words of a vector would not move as one.
    if (tile::getElementBitWidth(op.getType()) == 64)
      access.registerBits = 64;
    if (op.getKind() == tile::AtomicKind::Load)
      return access.emit(spell("ld"), /*hasResult=*/true, {});
    access.emit(spell("st"), /*hasResult=*/false, operands.getValue());
    return SmallVector<Value>(operands.getValue());
  }
  Type element = getElementTypeOrSelf(op.getType());
  access.addsBySwaps = addsBySwaps(op, e.target);
  return emitAtomic(e, op, access, plan.width,
                    access.addsBySwaps
                        ? "cas.b16"
                        : getOperation(op.getKind(), element, plan.width),
                    /*hasReduction=*/!access.addsBySwaps &&
                        op.getKind() != tile::AtomicKind::Exchange,
                    operands.getValue());
}

static Lowered lowerSwap(Emitter &e, tile::AtomicCASOp op,
                         Operands<tile::AtomicCASOp> operands,
                         const AccessPlan &plan) {
  Access access(e, op, plan, operands.getPtr(), {}, /*isOnce=*/true);
  return emitAtomic(
      e, op, access, plan.width,
      "cas.b" + std::to_string(tile::getElementBitWidth(op.getType())),
      /*hasReduction=*/false, {operands.getExpected(), operands.getValue()});
}

/// Beside a stream, short runs are likely to be its scales.
/// DRAM serves those better if they come for several trips at once.
static bool readsAhead(tile::LoadOp load, const tilegpu::GlobalAccess &access) {
  constexpr int64_t longRun = 256;
  auto streams = [](tile::LoadOp other) {
    return other.getEvict() == tile::EvictionPolicy::Stream;
  };
  return access.contiguity > 1 &&
         access.contiguity * access.elementBytes < longRun &&
         !load.getIsVolatile() &&
         llvm::any_of(load->getBlock()->getOps<tile::LoadOp>(), streams);
}

static AccessPlan makePlan(Operation *op, const tilegpu::GlobalAccess &access,
                           const Target &target) {
  LinearLayout layout =
      tilegpu::getThreadLayout(op->getOperand(0).getType(), op);
  AccessPlan plan = {layout, layout, access.getWidth(layout),
                     tilegpu::sharesResult(op)};
  if (auto load = dyn_cast<tile::LoadOp>(op))
    plan.readsAhead = readsAhead(load, access);
  if (auto atomic = dyn_cast<tile::AtomicRMWOp>(op);
      atomic && !target.hasWideAtomics)
    plan.width = std::min(
        plan.width, getElementTypeOrSelf(atomic.getType()).isF16() ? 2u : 1u);
  plan.ordered.setBases(Dim::Register, {})
      .appendSteps(Dim::Register, access.axis, 1, plan.width);
  for (uint32_t basis : layout.getBases(Dim::Register))
    if (!llvm::is_contained(plan.ordered.getBases(Dim::Register), basis))
      plan.ordered.append(Dim::Register, basis);
  return plan;
}

/// With atomics or volatile loads, a kernel may be watching another one write.
static bool isReadOnly(Operation *load, ArrayRef<Operation *> accesses) {
  return llvm::none_of(accesses, [&](Operation *other) {
    if (auto read = dyn_cast<tile::LoadOp>(other))
      return read.getIsVolatile();
    return isa<tile::AtomicRMWOp, tile::AtomicCASOp>(other) ||
           tilegpu::mayAlias(load, other);
  });
}

using AccessPlans = std::map<Operation *, AccessPlan>;

template <typename Op>
static void add(Patterns &patterns, const std::shared_ptr<AccessPlans> &plans,
                Lowered (*lower)(Emitter &, Op, Operands<Op>,
                                 const AccessPlan &)) {
  patterns.addCallable<Op>(
      [=](Emitter &e, Op op, Operands<Op> operands) -> Lowered {
        // An op without a plan is a copy, which only combiners have.
        auto plan = plans->extract(op);
        if (!plan)
          return op.emitError("a combiner cannot access memory");
        return lower(e, op, operands, plan.mapped());
      });
}

void lowering::populateGlobalPatterns(Patterns &patterns, ModuleOp module) {
  auto plans = std::make_shared<AccessPlans>();
  for (auto kernel : module.getOps<func::FuncOp>()) {
    tilegpu::AxisAnalysis axes(kernel);
    SmallVector<Operation *> accesses;
    kernel.walk([&](Operation *op) {
      if (auto access = tilegpu::GlobalAccess::get(op, axes))
        plans->emplace(op, makePlan(op, *access, patterns.target));
      if (isa<tile::LoadOp>(op) ||
          (tilegpu::writesGlobalMemory(op) && !isa<tile::BarrierOp>(op)))
        accesses.push_back(op);
    });
    // A dependent launch starts while the kernel before it may still write.
    bool startsEarly =
        tile::getSwitch(kernel, tile::kDependentLaunchAttr) == true;
    for (Operation *op : accesses)
      if (isa<tile::LoadOp>(op) && !startsEarly)
        plans->at(op).isReadOnly = isReadOnly(op, accesses);
  }
  add(patterns, plans, lowerLoad);
  add(patterns, plans, lowerStore);
  add(patterns, plans, lowerAtomic);
  add(patterns, plans, lowerSwap);
}
