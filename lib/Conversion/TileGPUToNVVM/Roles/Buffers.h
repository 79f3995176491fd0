//===- Buffers.h - Addresses within buffers ---------------------*- C++ -*-===//

#ifndef QUARTILE_CONVERSION_TILEGPUTONVVM_ROLES_BUFFERS_H
#define QUARTILE_CONVERSION_TILEGPUTONVVM_ROLES_BUFFERS_H

#include "Support/Emitter.h"

#include "quartile/Target/Descriptors.h"

namespace quartile::lowering {

/// What to add to a buffer's address to reach the element at `coordinates`: in
/// shared memory bytes, in tensor memory lanes and columns.
uint32_t getAddressOffset(tilegpu::BufferType type,
                          llvm::ArrayRef<int64_t> coordinates);

mlir::Value toTensorPointer(Emitter &e, mlir::Value address);

/// A matrix in shared memory, as an instruction's descriptor sees it.
class SharedMatrix {
public:
  /// A factor of which each instruction reads `extent` rows or columns. Fails
  /// with an error at `op` if no descriptor can walk its layout.
  static mlir::FailureOr<SharedMatrix>
  getFactor(Emitter &e, mlir::Operation *op, tilegpu::BufferType type,
            mlir::Value address, unsigned kAxis, int64_t extent);

  SharedMatrix(Emitter &e, tilegpu::BufferType type, mlir::Value address,
               MatrixDescriptor descriptor);

  bool isTransposed() const { return descriptor.transposed; }
  /// The i64 descriptor of the part that starts at `coordinates`.
  mlir::Value describe(Emitter &e, llvm::ArrayRef<int64_t> coordinates,
                       bool isDeep = false) const;

private:
  tilegpu::BufferType type;
  MatrixDescriptor descriptor;
  mlir::Value addressField;
};

} // namespace quartile::lowering

#endif // QUARTILE_CONVERSION_TILEGPUTONVVM_ROLES_BUFFERS_H
