//===- Backend.cpp - LLVM's optimiser and code generator ------------------===//

#include "Backend.h"

#include "AssemblerFaults.h"
#include "Linking.h"

#include "llvm/IR/DiagnosticInfo.h"
#include "llvm/IR/DiagnosticPrinter.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Instructions.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/OptBisect.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Support/BuryPointer.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/NVPTXAddrSpace.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"
#include "llvm/Transforms/Scalar/LICM.h"

#include <stdexcept>

using namespace llvm;

static constexpr StringLiteral triple = "nvptx64-nvidia-cuda";

/// The lowering emits unrolled scalar code without memory of its own, and
/// `ptxas` optimises loops with the register budget in mind. What remains for
/// LLVM is to fold and to share.
static constexpr StringLiteral passes =
    "mem2reg,early-cse,instcombine<no-verify-fixpoint>,simplifycfg,early-cse";

namespace {
/// Leaves LLVM when it would end the process.
struct FatalError : std::runtime_error {
  using runtime_error::runtime_error;
};

struct ErrorCollector : DiagnosticHandler {
  bool handleDiagnostics(const DiagnosticInfo &info) override {
    if (info.getSeverity() == DS_Error && message.empty()) {
      raw_string_ostream stream(message);
      DiagnosticPrinterRawOStream printer(stream);
      info.print(printer);
    }
    return true;
  }

  std::string message;
};

/// `ptxas` hoists little from a loop that waits on barriers. Loops around such
/// a one are left alone, and so are those that address global memory: their
/// invariants would not fit in the registers.
struct HoistFromMainLoops : PassInfoMixin<HoistFromMainLoops> {
  static bool hasGlobalAddresses(const BasicBlock *block) {
    return any_of(*block, [](const Instruction &instruction) {
      auto *pointer = dyn_cast<PointerType>(instruction.getType());
      return pointer &&
             pointer->getAddressSpace() == NVPTXAS::ADDRESS_SPACE_GLOBAL;
    });
  }

  PreservedAnalyses run(Loop &loop, LoopAnalysisManager &manager,
                        LoopStandardAnalysisResults &results,
                        LPMUpdater &updater) {
    // A wait is a loop of one block.
    auto isWait = [](Loop *inner) { return inner->getNumBlocks() == 1; };
    if (loop.isInnermost() || !all_of(loop.getSubLoops(), isWait) ||
        any_of(loop.blocks(), hasGlobalAddresses))
      return PreservedAnalyses::all();
    return LICMPass(LICMOptions()).run(loop, manager, results, updater);
  }
};

struct SkipStrengthReduction : OptPassGate {
  bool isEnabled() const override { return true; }
  bool shouldRunPass(StringRef name, StringRef) const override {
    return name != "slsr";
  }
};
} // namespace

static thread_local bool isGenerating = false;

static const Target &initializeNVPTX() {
  LLVMInitializeNVPTXTargetInfo();
  LLVMInitializeNVPTXTarget();
  LLVMInitializeNVPTXTargetMC();
  LLVMInitializeNVPTXAsmPrinter();
  // Only this option gives shared memory 32-bit pointers. No other user of
  // LLVM sees it, since our copy is private.
  cl::getRegisteredOptions()["nvptx-short-ptr"]->addOccurrence(0, "", "true");
  install_fatal_error_handler([](void *, const char *reason, bool) {
    if (isGenerating)
      throw FatalError(reason);
    errs() << "LLVM ERROR: " << reason << '\n';
  });
  std::string error;
  return *TargetRegistry::lookupTarget(Triple(triple), error);
}

static std::unique_ptr<TargetMachine>
createMachine(const quartile::Target &target) {
  static const Target &nvptx = initializeNVPTX();

  return std::unique_ptr<TargetMachine>(
      nvptx.createTargetMachine(Triple(triple), target.name, target.ptxFeature,
                                TargetOptions(), std::nullopt));
}

/// The order of a phi's inputs comes from MLIR's use lists, which printing does
/// not keep. Sorting them makes the PTX depend on the text of the IR alone.
static void sortPhiInputs(Function &function) {
  for (BasicBlock &block : function) {
    for (PHINode &phi : block.phis()) {
      SmallVector<std::pair<BasicBlock *, Value *>> inputs;
      for (auto [from, value] : zip(phi.blocks(), phi.incoming_values()))
        inputs.emplace_back(from, value);
      sort(inputs, [](const auto &lhs, const auto &rhs) {
        return lhs.first->getNumber() < rhs.first->getNumber();
      });
      for (auto [index, input] : enumerate(inputs)) {
        phi.setIncomingBlock(index, input.first);
        phi.setIncomingValue(index, input.second);
      }
    }
  }
}

static void runPasses(Module &module, TargetMachine &machine,
                      function_ref<ModulePassManager(PassBuilder &)> build) {
  LoopAnalysisManager loops;
  FunctionAnalysisManager functions;
  CGSCCAnalysisManager components;
  ModuleAnalysisManager modules;
  PassBuilder builder(&machine);
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(components);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, components, modules);
  build(builder).run(module, modules);
}

/// The target adds NVVMReflect to the start of the default pipeline.
static ModulePassManager buildLibraryPipeline(PassBuilder &builder) {
  return builder.buildPerModuleDefaultPipeline(OptimizationLevel::O3);
}

static ModulePassManager buildKernelPipeline(PassBuilder &builder,
                                             const quartile::Target &target) {
  FunctionPassManager pipeline;
  cantFail(builder.parsePassPipeline(pipeline, passes));
  pipeline.addPass(quartile::DropMaskedAccesses());
  // Only there do the threads that multiply also compute addresses.
  if (!target.mma.hasOneIssuer)
    pipeline.addPass(createFunctionToLoopPassAdaptor(HoistFromMainLoops(),
                                                     /*UseMemorySSA=*/true));
  pipeline.addPass(quartile::AvoidAssemblerFaults());
  ModulePassManager outer;
  outer.addPass(createModuleToFunctionPassAdaptor(std::move(pipeline)));
  return outer;
}

/// Straight-line strength reduction takes time quadratic in the number of
/// addresses. Kernels that are not heavily unrolled have a few dozen.
static void boundStrengthReduction(Function &function) {
  constexpr int64_t maxAddresses = 128;
  static SkipStrengthReduction gate;
  if (count_if(instructions(function), IsaPred<GetElementPtrInst>) >
      maxAddresses)
    function.getContext().setOptPassGate(gate);
}

static void compileModule(Module &module, const quartile::Target &target,
                          TargetMachine &machine, SmallVectorImpl<char> &ptx) {
  module.setTargetTriple(machine.getTargetTriple());
  module.setDataLayout(machine.createDataLayout());
  for (Function &function : module)
    sortPhiInputs(function);
  if (Error error =
          quartile::linkExternalFunctions(module, [&](Module &bodies) {
            runPasses(bodies, machine, buildLibraryPipeline);
          }))
    return module.getContext().emitError(toString(std::move(error)));
  runPasses(module, machine, [&](PassBuilder &builder) {
    return buildKernelPipeline(builder, target);
  });
  for (Function &function : module)
    boundStrengthReduction(function);

  raw_svector_ostream stream(ptx);
  auto codegen = std::make_unique<legacy::PassManager>();
  machine.addPassesToEmitFile(*codegen, stream, nullptr,
                              CodeGenFileType::AssemblyFile);
  // Passes that a fatal error interrupts cannot be destroyed.
  legacy::PassManager *running = codegen.release();
  running->run(module);
  codegen.reset(running);
}

/// `ptxas` ends a file's name at any quote, escaped or not. LLVM's other
/// escapes are octal, so this spells quotes and backslashes that way too.
static void writeWithOctalFileNames(StringRef ptx, raw_ostream &os) {
  for (StringRef line : split(ptx.rtrim(), '\n')) {
    bool namesFile = line.starts_with("\t.file");
    while (namesFile && !line.empty()) {
      if (line.consume_front(R"(\")"))
        os << R"(\042)";
      else if (line.consume_front(R"(\\)"))
        os << R"(\134)";
      else {
        os << line.front();
        line = line.drop_front();
      }
    }
    os << line << '\n';
  }
}

LogicalResult quartile::generatePTX(
    const Target &target,
    function_ref<std::unique_ptr<Module>(LLVMContext &)> makeModule,
    function_ref<void(const Twine &)> reportError, raw_ostream &os) {
  std::unique_ptr<TargetMachine> machine = createMachine(target);
  auto context = std::make_unique<LLVMContext>();
  context->setDiagnosticHandler(std::make_unique<ErrorCollector>());
  std::unique_ptr<Module> module;
  SmallString<0> ptx;
  std::string error;
  isGenerating = true;
  try {
    module = makeModule(*context);
    if (module)
      compileModule(*module, target, *machine, ptx);
    error = static_cast<const ErrorCollector *>(context->getDiagHandlerPtr())
                ->message;
  } catch (const FatalError &fatal) {
    error = fatal.what();
    BuryPointer(std::move(module));
    BuryPointer(std::move(context));
  }
  isGenerating = false;

  if (!error.empty())
    reportError("cannot generate PTX: " + error);
  if (!error.empty() || !module)
    return failure();
  writeWithOctalFileNames(ptx, os);
  return success();
}
