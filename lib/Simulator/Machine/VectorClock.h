//===- VectorClock.h - Who knows what has happened --------------*- C++ -*-===//
//
// Whatever touches memory in an order of its own is an agent: a warp, each of
// its queues of asynchronous operations, and each mbarrier, which stands for
// the copies that complete on it. An agent numbers its accesses from 1. A clock
// says how far each agent is known to have come.
//
//===----------------------------------------------------------------------===//

#ifndef QUARTILE_SIMULATOR_MACHINE_VECTORCLOCK_H
#define QUARTILE_SIMULATOR_MACHINE_VECTORCLOCK_H

#include "Machine/GridClock.h"

#include <algorithm>
#include <cstdint>
#include <vector>

namespace quartile::sim {

using AgentId = uint16_t;

enum class Engine : uint8_t {
  Thread,
  /// `cp.async`
  AsyncCopy,
  /// `st.async`, and the responses of cluster launch control.
  AsyncStore,
  /// Bulk copies that complete on an mbarrier.
  BulkLoad,
  /// Bulk copies that complete by groups.
  BulkStore,
  /// Their writes to global memory, which a wait with `.read` leaves out.
  BulkWrite,
  Wgmma,
  /// `tcgen05.mma` and `tcgen05.cp`
  TensorPipe,
  TensorLoad,
  TensorStore,
};

constexpr bool usesGenericProxy(Engine engine) {
  return engine <= Engine::AsyncStore;
}

struct Stamp {
  /// Accesses up to here are complete.
  uint32_t done = 0;
  /// Accesses up to here have entered the tensor pipe. For a warp: its lanes
  /// have met since making them.
  uint32_t issued = 0;
  /// Accesses up to here have passed their fence: a proxy fence, or for tensor
  /// memory `tcgen05.fence::before_thread_sync`.
  uint32_t fenced = 0;
  /// Accesses up to here were over earlier, but need not be visible.
  uint32_t past = 0;
};

class VectorClock {
public:
  Stamp get(AgentId agent) const {
    return agent < stamps.size() ? stamps[agent] : Stamp();
  }

  Stamp &operator[](AgentId agent) {
    if (agent >= stamps.size())
      stamps.resize(agent + 1);
    return stamps[agent];
  }

  unsigned size() const { return stamps.size(); }

  void join(const VectorClock &other) {
    acquired.join(other.acquired);
    flushed.join(other.flushed);
    if (stamps.size() < other.stamps.size())
      stamps.resize(other.stamps.size());
    for (size_t i = 0; i < other.stamps.size(); ++i) {
      stamps[i].done = std::max(stamps[i].done, other.stamps[i].done);
      stamps[i].issued = std::max(stamps[i].issued, other.stamps[i].issued);
      stamps[i].fenced = std::max(stamps[i].fenced, other.stamps[i].fenced);
      stamps[i].past = std::max(stamps[i].past, other.stamps[i].past);
    }
  }

  /// Learns that what `other` knows of came earlier, and no more than that.
  void follow(const VectorClock &other) {
    for (unsigned agent = 0; agent < other.size(); ++agent) {
      uint32_t &past = (*this)[agent].past;
      past =
          std::max({past, other.stamps[agent].done, other.stamps[agent].past});
    }
  }

  /// These two stay empty unless races on global memory are looked for. What
  /// has been learnt from flags there:
  GridClock acquired;
  /// What is known to have passed a fence for the whole GPU.
  GridClock flushed;

private:
  std::vector<Stamp> stamps;
};

} // namespace quartile::sim

#endif // QUARTILE_SIMULATOR_MACHINE_VECTORCLOCK_H
