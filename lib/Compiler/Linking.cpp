//===- Linking.cpp - The bodies of external functions ---------------------===//
//
// libdevice asks through NVVMReflect, for a whole module at once, whether to
// flush subnormals, and a kernel may want both answers. So the functions that
// share their settings are linked and optimised in a module of their own. That
// also optimises each of them once, and not once for each element of a tile.
//
//===----------------------------------------------------------------------===//

#include "Linking.h"

#include "Libdevice.h"

#include "quartile/Conversion/ExternalFunctions.h"

#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Bitcode/BitcodeReader.h"
#include "llvm/IR/DebugInfo.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Verifier.h"
#include "llvm/IRReader/IRReader.h"
#include "llvm/Linker/Linker.h"
#include "llvm/Support/SourceMgr.h"
#include "llvm/Transforms/IPO/Internalize.h"
#include "llvm/Transforms/Utils/Cloning.h"

#include <map>

using namespace llvm;
using namespace quartile;

namespace {
struct Settings {
  std::string libraries;
  bool flushes;
  bool contracts;

  auto operator<=>(const Settings &) const = default;
};
} // namespace

static StringRef getSymbol(const Function &declaration) {
  return declaration.getFnAttribute(externSymbolAttr).getValueAsString();
}

static Expected<std::unique_ptr<Module>> readLibrary(StringRef path,
                                                     LLVMContext &context) {
  SMDiagnostic error;
  std::unique_ptr<Module> library = parseIRFile(path, error, context);
  if (!library)
    return createStringError("cannot read the library '" + path +
                             "': " + error.getMessage());
  StripDebugInfo(*library);
  if (verifyModule(*library))
    return createStringError("the library '" + path + "' is not valid LLVM IR");
  return library;
}

/// Gives `bodies` what it needs of `library`.
static Error linkNeeded(Module &bodies,
                        Expected<std::unique_ptr<Module>> library) {
  if (!library)
    return library.takeError();
  (*library)->setTargetTriple(bodies.getTargetTriple());
  (*library)->setDataLayout(bodies.getDataLayout());
  if (Linker::linkModules(bodies, std::move(*library), Linker::LinkOnlyNeeded))
    return createStringError("cannot link a library");
  return Error::success();
}

/// Defines `declaration` beside `callee`, as a call of it. Kernels have global
/// pointers, and a library may well take generic ones.
static Error defineAsCall(const Function &declaration, Function &callee) {
  auto fits = [](Type *lhs, Type *rhs) {
    return lhs == rhs || (lhs->isPointerTy() && rhs->isPointerTy());
  };
  FunctionType *type = declaration.getFunctionType();
  if (!equal(type->subtypes(), callee.getFunctionType()->subtypes(), fits)) {
    std::string message;
    raw_string_ostream(message)
        << "the function '" << callee.getName() << "' has the type "
        << *callee.getFunctionType() << ", but is called as " << *type;
    return createStringError(message);
  }
  Function *caller =
      Function::Create(type, Function::ExternalLinkage, declaration.getName(),
                       callee.getParent());
  IRBuilder<> builder(BasicBlock::Create(callee.getContext(), "", caller));
  SmallVector<Value *> arguments;
  for (auto [given, taken] : zip(caller->args(), callee.args()))
    arguments.push_back(builder.CreateAddrSpaceCast(&given, taken.getType()));
  CallInst *call = builder.CreateCall(&callee, arguments);
  call->setCallingConv(callee.getCallingConv());
  builder.CreateRet(builder.CreateAddrSpaceCast(call, type->getReturnType()));
  return Error::success();
}

static void apply(const Settings &settings, Module &bodies) {
  bodies.setModuleFlag(Module::Override, "nvvm-reflect-ftz", settings.flushes);
  for (Function &function : bodies) {
    // A library may have been compiled for an older GPU.
    function.removeFnAttr("target-cpu");
    function.removeFnAttr("target-features");
    for (Instruction &instruction : instructions(function))
      if (settings.contracts &&
          is_contained(
              {Instruction::FAdd, Instruction::FSub, Instruction::FMul},
              instruction.getOpcode()))
        instruction.setHasAllowContract(true);
  }
}

/// Makes the empty module `bodies` define `declarations`, and export only them.
static Error collectBodies(Module &bodies, const Settings &settings,
                           ArrayRef<Function *> declarations) {
  LLVMContext &context = bodies.getContext();
  for (Function *each : declarations)
    bodies.getOrInsertFunction(getSymbol(*each), each->getFunctionType());
  for (StringRef path : split(settings.libraries, '\n'))
    if (!path.empty())
      if (Error error = linkNeeded(bodies, readLibrary(path, context)))
        return error;
  MemoryBufferRef libdevice(getLibdevice(), "libdevice");
  if (Error error =
          linkNeeded(bodies, getLazyBitcodeModule(libdevice, context)))
    return error;
  internalizeModule(bodies, [](const GlobalValue &) { return false; });

  for (Function *each : declarations) {
    Function *callee = bodies.getFunction(getSymbol(*each));
    if (!callee || callee->isDeclaration())
      return createStringError("no library has the function '" +
                               getSymbol(*each) + "'");
    if (Error error = defineAsCall(*each, *callee))
      return error;
  }
  apply(settings, bodies);
  return Error::success();
}

/// `ptxas` would take a missing variable for one that holds zeros.
static Error checkComplete(const Module &bodies) {
  static constexpr StringLiteral fromDriver[] = {"__assertfail", "free",
                                                 "malloc", "vprintf"};
  for (const GlobalValue &value : bodies.global_values()) {
    StringRef name = value.getName();
    if (value.isDeclaration() && !value.use_empty() &&
        !name.starts_with("llvm.") && !is_contained(fromDriver, name))
      return createStringError("a library uses '" + name +
                               "', which no library defines");
  }
  return Error::success();
}

static void inlineAndErase(Module &module, ArrayRef<std::string> names) {
  auto functions = map_to_vector(
      names, [&](StringRef name) { return module.getFunction(name); });
  SmallVector<CallInst *> calls;
  for (Function &function : module)
    for (Instruction &instruction : instructions(function))
      if (auto *call = dyn_cast<CallInst>(&instruction);
          call && is_contained(functions, call->getCalledFunction()))
        calls.push_back(call);
  // Inlining splits a block, which takes time in the length of its rest.
  for (CallInst *call : reverse(calls)) {
    InlineFunctionInfo info;
    (void)InlineFunction(*call, info);
  }
  for (Function *function : functions)
    if (function && function->use_empty())
      function->eraseFromParent();
}

Error quartile::linkExternalFunctions(Module &module,
                                      function_ref<void(Module &)> optimize) {
  std::map<Settings, SmallVector<Function *>> groups;
  SmallVector<std::string> names;
  for (Function &each : module) {
    if (!each.isDeclaration() || !each.hasFnAttribute(externSymbolAttr))
      continue;
    groups[{each.getFnAttribute(externLibrariesAttr).getValueAsString().str(),
            each.hasFnAttribute(externFtzAttr),
            each.hasFnAttribute(externContractAttr)}]
        .push_back(&each);
    names.push_back(each.getName().str());
  }
  if (groups.empty())
    return Error::success();

  for (const auto &[settings, declarations] : groups) {
    auto bodies = std::make_unique<Module>("bodies", module.getContext());
    bodies->setTargetTriple(module.getTargetTriple());
    bodies->setDataLayout(module.getDataLayout());
    if (Error error = collectBodies(*bodies, settings, declarations))
      return error;
    optimize(*bodies);
    if (Error error = checkComplete(*bodies))
      return error;
    // The groups' flags differ, and none of them is the kernel's.
    bodies->eraseNamedMetadata(bodies->getModuleFlagsMetadata());
    if (Linker::linkModules(module, std::move(bodies)))
      return createStringError("cannot link a library");
  }
  inlineAndErase(module, names);
  return Error::success();
}
