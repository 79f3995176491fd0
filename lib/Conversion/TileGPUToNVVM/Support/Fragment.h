//===- Fragment.h - One thread's part of a tile -----------------*- C++ -*-===//
//
// A tensor lowers to the registers that its layout gives a thread, in order.
// Elements of 4, 8 and 16 bits are packed into i32 words, low bits first; what
// a last word does not need is unspecified. Others have a value each.
//
// A fragment only remembers where each element is, so reordering one emits
// nothing. Instructions appear when words are asked for that do not exist yet.
//
//===----------------------------------------------------------------------===//

#ifndef QUARTILE_CONVERSION_TILEGPUTONVVM_SUPPORT_FRAGMENT_H
#define QUARTILE_CONVERSION_TILEGPUTONVVM_SUPPORT_FRAGMENT_H

#include "Emitter.h"

namespace quartile::lowering {

/// The type of one lowered element. Floats of 8 bits or less become i8.
mlir::Type getScalarType(mlir::Type type);

/// The values that a scalar or a tensor with a layout lowers to.
llvm::SmallVector<mlir::Type> getLoweredTypes(mlir::Type type);

class Fragment {
public:
  /// An empty fragment of the elements of `type`.
  explicit Fragment(mlir::Type type);
  /// The scalar or tensor of `type` that has been lowered to `values`.
  Fragment(mlir::Type type, mlir::ValueRange values);

  /// `type` is an element type, or a tensor of them.
  static Fragment fromElements(mlir::Type type, mlir::ValueRange elements);
  static Fragment fromWords(Emitter &e, mlir::Type type, unsigned size,
                            mlir::ValueRange words);

  mlir::Type getElementType() const { return elementType; }
  unsigned size() const { return places.size(); }

  mlir::Value getElement(Emitter &e, unsigned index) const;
  /// Elements that come from one place are one value.
  llvm::SmallVector<mlir::Value> getElements(Emitter &e) const;
  /// The bits of all elements as i32s. A boolean takes a byte.
  llvm::SmallVector<mlir::Value> getWords(Emitter &e) const;
  /// The values that replace a result of `type`.
  llvm::SmallVector<mlir::Value> lower(Emitter &e, mlir::Type type) const;

  /// The fragment whose element `i` is element `source(i)` of this one.
  Fragment gather(unsigned count,
                  llvm::function_ref<unsigned(unsigned)> source) const;
  /// The elements of `type` that `function` makes, once for each distinct one.
  Fragment map(Emitter &e, mlir::Type type,
               llvm::function_ref<mlir::Value(mlir::Value)> function) const;
  Fragment slice(unsigned first, unsigned count) const;
  void append(const Fragment &other);

private:
  /// A value of the scalar type, or a field of a word.
  using Place = std::pair<mlir::Value, int>;
  static constexpr int whole = -1;

  mlir::Value pack(Emitter &e, llvm::ArrayRef<Place> fields) const;

  mlir::Type elementType;
  llvm::SmallVector<Place, 8> places;
};

/// The register of `layout` that holds `element`, leaving aside the bits of it
/// that lanes and warps stand for.
unsigned getRegister(const LinearLayout &layout, uint32_t element);

/// `fragment`, which has the layout `from`, in the order of the registers of
/// `to`. Bits that `from` has in registers and `to` lacks are those of `fixed`.
Fragment reorder(const Fragment &fragment, const LinearLayout &from,
                 const LinearLayout &to, uint32_t fixed = 0);

} // namespace quartile::lowering

#endif // QUARTILE_CONVERSION_TILEGPUTONVVM_SUPPORT_FRAGMENT_H
