//===- Schedule.h - What rings and roles share ------------------*- C++ -*-===//

#ifndef QUARTILE_CONVERSION_TILEGPUTONVVM_ROLES_SCHEDULE_H
#define QUARTILE_CONVERSION_TILEGPUTONVVM_ROLES_SCHEDULE_H

#include "RingInfo.h"
#include "Support/Patterns.h"

namespace quartile::lowering {

/// Where a producer or consumer is in its ring: two variables of each thread.
struct Cursor {
  mlir::Value index;
  mlir::Value parity;
};

/// The state behind a kernel's rings and roles. It is gathered before any op is
/// rewritten, and its constructor writes the code that sets it up.
class Schedule {
public:
  /// Null after an error, if memory has not been allocated.
  static std::unique_ptr<Schedule> create(tilegpu::RolesOp roles,
                                          const Target &target);

  /// `op` names the ring, or is a TMA load into it.
  const RingInfo &getRing(mlir::Operation *op) const {
    return rings[ringNumbers.at(op)];
  }
  Cursor getCursor(mlir::Operation *op) const { return cursors.at(op); }

  /// Those of all parties of the ring that `op` names.
  llvm::SmallVector<Cursor> getCursors(tilegpu::RingResetOp op) const;
  bool mayHaveNoSlot(tilegpu::RingReleaseOp op) const {
    return carriedReleases.contains(op);
  }

  /// What TMA delivers to one CTA for the slot of `op`.
  uint32_t getExpectedBytes(tilegpu::RingCommitOp op) const {
    return expectedBytes.lookup(op);
  }

  mlir::Value getTensorMemoryBase() const { return tensorMemoryBase; }
  /// The warp's number in its role, in a form that `ptxas` knows to be uniform.
  mlir::Value getWarpId(Emitter &e) const;

  /// Writes `body` for the warp of its role that drives `agent`: TMA or the
  /// tensor core. Of a pair, only the leader drives the latter.
  void inIssuingWarp(Emitter &e, tilegpu::Agent agent,
                     llvm::function_ref<void()> body) const;
  /// Writes `body` for the one thread of that warp that does so.
  void inIssuingThread(Emitter &e, tilegpu::Agent agent,
                       llvm::function_ref<void()> body) const;

  /// Whether one elected thread runs all of `role`.
  bool isIssuer(tilegpu::RoleOp role) const { return issuers.contains(role); }

  /// Turns the roles into branches, once their ops have been lowered.
  void lowerRoles();

private:
  Schedule(tilegpu::RolesOp roles, const Target &target)
      : roles(roles), target(target) {}

  mlir::LogicalResult gatherRing(Emitter &e, tilegpu::RingOp ring);
  void drainReleases(tilegpu::RoleOp role);
  void drainStores(tilegpu::RoleOp role);
  mlir::LogicalResult writeTurns(tilegpu::RoleOp role);
  void setUp(Emitter &e);
  void initializeBarriers(Emitter &e);
  /// Comes after lowering, when the maps have become pointers.
  void prefetchTensorMaps();
  /// Run by all warps but `loader`, which may be null.
  mlir::Value allocateTensorMemory(Emitter &e, tilegpu::RoleOp loader);
  void tearDown(Emitter &e);
  void enterRoles(Emitter &e, llvm::ArrayRef<tilegpu::RoleOp> group,
                  unsigned endWarp, bool hasRegisters);

  tilegpu::RolesOp roles;
  const Target &target;
  llvm::SmallVector<RingInfo, 4> rings;
  llvm::DenseMap<mlir::Operation *, unsigned> ringNumbers;
  llvm::DenseMap<mlir::Operation *, Cursor> cursors;
  llvm::SmallVector<llvm::SmallVector<Cursor>, 4> parties;
  llvm::DenseSet<mlir::Operation *> carriedReleases;
  /// Roles that only issue instructions. One elected thread runs all of each.
  llvm::DenseSet<mlir::Operation *> issuers;
  /// Those of them that drive only the tensor core.
  llvm::DenseSet<mlir::Operation *> multipliers;
  llvm::DenseMap<mlir::Operation *, uint32_t> expectedBytes;
  mlir::Value ctaWarpId;
  mlir::Value tensorMemoryBase;
  /// How many CTAs `ptxas` must leave room for on an SM. Zero lets it choose.
  unsigned residentCtas = 0;
};

inline bool isInTensorMemory(mlir::Type type) {
  auto buffer = llvm::dyn_cast<tilegpu::BufferType>(type);
  return buffer && !buffer.isShared();
}

/// Has the producer that `acquire` belongs to wait until its last slot is free.
void awaitLastRelease(Emitter &e, tilegpu::RingAcquireOp acquire,
                      const Schedule &schedule);

/// Has a thread wait until TMA has written, or only read, all that the thread
/// has told it to store.
void awaitStores(Emitter &e, bool onlyReads);

void populateRingPatterns(Patterns &patterns, const Schedule &schedule);
void populateLaunchControlPatterns(Patterns &patterns,
                                   const Schedule &schedule);
void populateBufferPatterns(Patterns &patterns, const Schedule &schedule);
void populatePrefetchPatterns(Patterns &patterns, const Schedule &schedule);

/// Adds `lower`, which takes the schedule after the usual arguments.
template <typename Op>
void addScheduled(Patterns &patterns, const Schedule &schedule,
                  Lowered (*lower)(Emitter &, Op, Operands<Op>,
                                   const Schedule &)) {
  patterns.add(Op::getOperationName(),
               [lower, &schedule](Emitter &e, mlir::Operation *op,
                                  llvm::ArrayRef<mlir::ValueRange> operands) {
                 auto typed = llvm::cast<Op>(op);
                 return lower(e, typed, Operands<Op>(operands, typed),
                              schedule);
               });
}

} // namespace quartile::lowering

#endif // QUARTILE_CONVERSION_TILEGPUTONVVM_ROLES_SCHEDULE_H
