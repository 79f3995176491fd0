//===- Compiler.h - From tile IR to PTX -------------------------*- C++ -*-===//
//
// The interface of the shared library. It names nothing of MLIR or LLVM, which
// are linked into the library and hidden there.
//
//===----------------------------------------------------------------------===//

#ifndef QUARTILE_COMPILER_COMPILER_H
#define QUARTILE_COMPILER_COMPILER_H

#include <map>
#include <string>
#include <string_view>
#include <vector>

#define QUARTILE_EXPORT __attribute__((visibility("default")))

namespace quartile {

/// A range in a source file. Lines and columns count from one.
struct SourceLocation {
  std::string file;
  unsigned line = 0;
  unsigned column = 0;
  unsigned endLine = 0;
  unsigned endColumn = 0;
};

struct Diagnostic {
  enum class Severity : unsigned char { Error, Warning, Remark, Note };

  Severity severity = Severity::Error;
  std::string message;
  /// The place itself, then the calls that led there. Empty if it is unknown.
  std::vector<SourceLocation> locations;
  std::vector<Diagnostic> notes;
};

struct Compilation {
  /// If not, `diagnostics` holds an error.
  bool succeeded = false;
  std::string ptx;
  /// The launch manifest, as JSON.
  std::string manifest;
  /// If asked for and reached, the IR of the stages "tilegpu" and "nvvm", and
  /// the schedule's "explanation".
  std::map<std::string, std::string> stages;
  std::vector<Diagnostic> diagnostics;
};

/// Compiles the text of a module in the `tile` dialect. Calls may overlap.
QUARTILE_EXPORT Compilation compile(std::string_view ir,
                                    std::string_view target, bool keepStages);

/// The names that `compile` takes as its target.
QUARTILE_EXPORT std::vector<std::string> getTargetNames();

/// The `main` functions of `quartile-opt`, `quartile-translate` and
/// `quartile-lsp-server`.
QUARTILE_EXPORT int runOptTool(int argc, char **argv);
QUARTILE_EXPORT int runTranslateTool(int argc, char **argv);
QUARTILE_EXPORT int runLanguageServer(int argc, char **argv);

} // namespace quartile

#endif // QUARTILE_COMPILER_COMPILER_H
