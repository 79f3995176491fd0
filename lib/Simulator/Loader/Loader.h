//===- Loader.h - Turn a syntax tree into a program -------------*- C++ -*-===//

#ifndef QUARTILE_SIMULATOR_LOADER_LOADER_H
#define QUARTILE_SIMULATOR_LOADER_LOADER_H

#include "Machine/Program.h"
#include "Syntax/Parser.h"

namespace quartile::sim {

/// Decodes one entry, with the functions that it calls inlined. Throws a
/// `Fault` that gives the line.
Program loadProgram(const syntax::Module &module, llvm::StringRef entry);

} // namespace quartile::sim

#endif // QUARTILE_SIMULATOR_LOADER_LOADER_H
