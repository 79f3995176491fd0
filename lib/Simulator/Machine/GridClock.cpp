//===- GridClock.cpp - A vector clock for a whole grid --------------------===//

#include "Machine/GridClock.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/Capacity.h"

namespace quartile::sim {

/// Which child leads to `cluster` at each level, from the root.
static std::array<uint32_t, 4> getPath(uint32_t cluster) {
  return {cluster >> 12, (cluster >> 8) % 16, (cluster >> 4) % 16,
          cluster % 16};
}

GridClock::Node::Node(std::vector<Tree> children, std::vector<uint32_t> times,
                      uint64_t &usedBytes)
    : children(std::move(children)), times(std::move(times)),
      usedBytes(usedBytes) {
  usedBytes += getMemorySize();
}

GridClock::Node::~Node() { usedBytes -= getMemorySize(); }

uint64_t GridClock::Node::getMemorySize() const {
  return sizeof(Node) + llvm::capacity_in_bytes(children) +
         llvm::capacity_in_bytes(times);
}

GridClock::GridClock(uint32_t cluster, std::vector<uint32_t> times,
                     uint64_t &usedBytes)
    : root(new Node({}, std::move(times), usedBytes)) {
  std::array path = getPath(cluster);
  for (uint32_t child : llvm::reverse(path)) {
    std::vector<Tree> children(child + 1);
    children.back() = root;
    root = new Node(std::move(children), {}, usedBytes);
  }
}

uint32_t GridClock::get(uint32_t cluster, unsigned agent) const {
  const Node *node = root.get();
  for (uint32_t child : getPath(cluster)) {
    if (!node || child >= node->children.size())
      return 0;
    node = node->children[child].get();
  }
  return node && agent < node->times.size() ? node->times[agent] : 0;
}

bool GridClock::Node::covers(const Node &other) const {
  if (children.size() < other.children.size() ||
      times.size() < other.times.size())
    return false;
  auto coversChild = [](const Tree &theirs, const Tree &ours) {
    return !theirs || ours == theirs || (ours && ours->covers(*theirs));
  };
  return std::equal(other.children.begin(), other.children.end(),
                    children.begin(), coversChild) &&
         std::equal(other.times.begin(), other.times.end(), times.begin(),
                    std::less_equal());
}

GridClock::Tree GridClock::join(const Tree &a, const Tree &b) {
  if (a->covers(*b))
    return a;
  if (b->covers(*a))
    return b;
  std::vector<Tree> children = a->children;
  children.resize(std::max(children.size(), b->children.size()));
  for (auto [ours, theirs] : llvm::zip(children, b->children))
    if (theirs && ours != theirs)
      ours = ours ? join(ours, theirs) : theirs;
  std::vector<uint32_t> times = a->times;
  times.resize(std::max(times.size(), b->times.size()));
  for (auto [ours, theirs] : llvm::zip(times, b->times))
    ours = std::max(ours, theirs);
  return new Node(std::move(children), std::move(times), a->usedBytes);
}

} // namespace quartile::sim
