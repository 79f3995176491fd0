//===- Builder.h - Building tile IR from outside MLIR -----------*- C++ -*-===//
//
// What a frontend needs, in terms that name nothing of MLIR. Ops are created by
// name, with types and attributes in their textual form. Each op is verified as
// it is made, so the frontend repeats none of the dialect's rules, and a fault
// is reported while the frontend is still at the line that caused it.
//
//===----------------------------------------------------------------------===//

#ifndef QUARTILE_COMPILER_BUILDER_H
#define QUARTILE_COMPILER_BUILDER_H

#include "quartile/Compiler/Compiler.h"

#include <cstdint>
#include <memory>
#include <optional>

namespace quartile {

/// Builds one module. A method that returns nothing has left a diagnostic.
/// Handles are indices, and one that this builder did not give out throws
/// `std::out_of_range`.
class QUARTILE_EXPORT Builder {
public:
  using BlockId = size_t;
  using LocationId = size_t;
  using ValueId = size_t;

  /// The body of the module.
  static constexpr BlockId moduleBlock = 0;

  Builder();
  ~Builder();

  /// A range of source text, in a function that was inlined at `caller`.
  LocationId addLocation(const SourceLocation &range,
                         std::optional<LocationId> caller);

  /// `location`, labelled with the name of what is defined there.
  LocationId nameLocation(LocationId location, const std::string &name);

  /// A block that is in no region until `create` gives it to an op.
  std::optional<BlockId> addBlock(const std::vector<std::string> &types,
                                  const std::vector<LocationId> &locations);

  std::vector<ValueId> getArguments(BlockId block);

  /// Appends an op to `block` and returns its results, whose types it infers
  /// unless they are given. Each of `regions` becomes a region of one block.
  std::optional<std::vector<ValueId>>
  create(BlockId block, LocationId location, const std::string &name,
         const std::vector<ValueId> &operands,
         const std::optional<std::vector<std::string>> &types,
         const std::map<std::string, std::string> &attributes,
         const std::vector<BlockId> &regions);

  /// The shape of a tile; empty for anything else.
  std::vector<int64_t> getShape(ValueId value) const;

  /// The attribute for `value`, rounded to the float type named `type`.
  std::optional<std::string> formatFloat(double value, const std::string &type);

  /// Verifies the whole module and prints it with its locations.
  std::optional<std::string> finish();

  std::vector<Diagnostic> takeDiagnostics();

private:
  struct State;
  std::unique_ptr<State> state;
};

} // namespace quartile

#endif // QUARTILE_COMPILER_BUILDER_H
