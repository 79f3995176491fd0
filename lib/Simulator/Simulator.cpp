//===- Simulator.cpp - Load kernels and launch them on host threads ------===//

#include "quartile/Simulator/Simulator.h"

#include "Clock/Occupancy.h"
#include "Loader/Loader.h"
#include "Machine/Profiler.h"

#include "llvm/Support/Threading.h"

#include <condition_variable>
#include <list>
#include <thread>

namespace quartile::sim {
namespace {

/// A GPU keeps at least this many CTAs resident, and kernels may rely on it.
constexpr unsigned maxResidentCtas = 148;

std::string describe(Dim3 extents) {
  return format("({0}, {1}, {2})", extents[0], extents[1], extents[2]);
}

llvm::Error makeError(const Program &program, const std::string &message) {
  // A mangled name can fill a screen.
  llvm::StringRef name = llvm::StringRef(program.name).take_front(80);
  return llvm::createStringError(
      name + (name == program.name ? ": " : "...: ") + message);
}

/// The message, and a last line that names the check.
std::string describe(const Fault &fault) {
  const CheckInfo &info = getAllChecks()[static_cast<unsigned>(fault.check)];
  static constexpr std::array levels = {"cannot be waived", "can be waived",
                                        "strict mode only, can be waived"};
  return format("{0}\n  check: {1} ({2})", fault.message, info.name.str(),
                levels[static_cast<unsigned>(info.level)]);
}

Dim3 getClusterShape(const Program &program, const LaunchOptions &options) {
  return options.cluster.value_or(
      program.requiredCluster.value_or(Dim3{1, 1, 1}));
}

void verifyGeometry(const Program &program, const LaunchOptions &options) {
  Dim3 grid = options.grid;
  Dim3 block = options.block;
  if (getVolume(grid) == 0 || grid[0] >> 31 || grid[1] >> 16 || grid[2] >> 16)
    fail("the grid {0} is outside (1..2^31-1, 1..65535, 1..65535)",
         describe(grid));
  if (std::ranges::max(block) > 1024 || block[2] > 64 ||
      getVolume(block) == 0 || getVolume(block) > 1024)
    fail("the block {0} does not have 1 to 1024 threads, at most 64 along z",
         describe(block));
  if (program.requiredThreads && *program.requiredThreads != block)
    fail("the kernel requires the block {0}, not {1}",
         describe(*program.requiredThreads), describe(block));
  if (program.maxThreads && getVolume(block) > getVolume(*program.maxThreads))
    fail("the kernel allows at most {0} threads, not {1}",
         getVolume(*program.maxThreads), getVolume(block));

  const Target &target = program.target;
  unsigned maxClusterSize = target.capacities.clusterSize;
  Dim3 cluster = getClusterShape(program, options);
  if (maxClusterSize == 1 && cluster != Dim3{1, 1, 1})
    fail("the target {0} lacks clusters, but the launch has the cluster {1}",
         target.name, describe(cluster));
  if (std::ranges::max(cluster) > maxClusterSize || getVolume(cluster) == 0 ||
      getVolume(cluster) > maxClusterSize)
    fail("the cluster {0} does not have 1 to {1} CTAs", describe(cluster),
         maxClusterSize);
  if (program.requiredCluster && *program.requiredCluster != cluster)
    fail("the kernel requires the cluster {0}, not {1}",
         describe(*program.requiredCluster), describe(cluster));
  for (unsigned axis = 0; axis < 3; ++axis)
    if (grid[axis] % cluster[axis])
      fail("the grid {0} is not a multiple of the cluster {1}", describe(grid),
           describe(cluster));

  unsigned maxSharedBytes = target.capacities.sharedBytes;
  unsigned staticBytes = program.dynamicSharedOffset - Program::sharedBase;
  if (options.sharedBytes > maxSharedBytes ||
      options.sharedBytes + staticBytes > maxSharedBytes)
    fail("{0} static and {1} dynamic bytes of shared memory exceed the limit "
         "of {2} on {3}",
         staticBytes, options.sharedBytes, maxSharedBytes, target.name);
  if (options.parameters.size() != program.parameters.size())
    fail("the kernel takes {0} parameters, not {1}", program.parameters.size(),
         options.parameters.size());
}

/// Runs a grid on a number of host threads.
class Launch {
public:
  Launch(const std::shared_ptr<const Program> &program,
         const LaunchOptions &options, bool takesTurns = false)
      : program(program),
        grid(*program, options, getClusterShape(*program, options)) {
    grid.takesTurns = takesTurns;
    if (options.console.report)
      profiler.emplace(grid, program);
  }

  llvm::Error run();
  /// Runs the grid in silence, and undoes its writes.
  static llvm::Error rehearse(const std::shared_ptr<const Program> &program,
                              LaunchOptions options, bool takesTurns);

private:
  llvm::Error runInAnotherOrder();
  void work();
  bool runCluster(std::optional<Cluster> &cluster, uint64_t index);
  void recordFailure(uint64_t index, std::string message);
  void flushOutput();

  std::shared_ptr<const Program> program;
  Grid grid;
  std::optional<Profiler> profiler;
  unsigned threadCount = 1;
  std::mutex mutex;
  std::condition_variable threadFinished;
  unsigned finishedThreads = 0;
  /// That of the first cluster, so that the report is the same on every run.
  std::optional<std::pair<uint64_t, std::string>> failure;
};

void Launch::recordFailure(uint64_t index, std::string message) {
  grid.cancelAfter(index);
  std::scoped_lock lock(mutex);
  if (!failure || index < failure->first)
    failure = {index, std::move(message)};
}

/// Starts or resumes a cluster, and says whether it has more to do.
bool Launch::runCluster(std::optional<Cluster> &cluster, uint64_t index) {
  try {
    if (!cluster)
      cluster.emplace(grid, index);
    if (cluster->run() == Cluster::Outcome::Spinning) {
      // What it waits for may be the cluster that failed.
      std::scoped_lock lock(mutex);
      return !failure;
    }
    if (profiler)
      profiler->add(*cluster);
    ++grid.finishedClusters;
  } catch (Fault &fault) {
    if (grid.takesTurns)
      fault.message +=
          "\n  this shows when the CTAs take turns, the last first";
    recordFailure(index, describe(fault));
  } catch (const std::bad_alloc &) {
    recordFailure(index, "the simulator has run out of memory");
  }
  return false;
}

void Launch::work() {
  uint64_t maxResident = llvm::divideCeil(
      maxResidentCtas, getVolume(grid.clusterShape) * threadCount);

  // There is more than one only while they all spin, or take turns.
  std::list<std::pair<uint64_t, std::optional<Cluster>>> resident;
  while (true) {
    auto claim = [&] {
      return resident.size() < maxResident ? grid.claimCluster() : std::nullopt;
    };
    std::optional<uint64_t> index = claim();
    if (index && grid.takesTurns)
      for (; index; index = claim())
        resident.emplace_front().first = *index;
    else if (index)
      resident.emplace_back().first = *index;
    else if (resident.empty())
      break;
    else if (threadCount > 1)
      // Waiting for another thread must not use up the step limit.
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    for (auto entry = resident.begin(); entry != resident.end();)
      entry = runCluster(entry->second, entry->first) ? std::next(entry)
                                                      : resident.erase(entry);
  }

  std::scoped_lock lock(mutex);
  ++finishedThreads;
  threadFinished.notify_one();
}

void Launch::flushOutput() {
  std::string text = grid.takeOutput();
  if (!text.empty() && grid.options.console.print)
    grid.options.console.print(text);
}

llvm::Error Launch::rehearse(const std::shared_ptr<const Program> &program,
                             LaunchOptions options, bool takesTurns) {
  options.console = {.keepGoing = std::move(options.console.keepGoing)};
  Launch launch(program, options, takesTurns);
  llvm::Error error = launch.run();
  launch.grid.writes.toggle();
  return error;
}

/// An atomic that nobody waits for orders accesses only by luck, and one that
/// hands out work gives it all to the first cluster. So this runs the launch
/// again, from the same memory, in an order that is as unlike the first as a
/// GPU's could be. The results of the first run stand.
llvm::Error Launch::runInAnotherOrder() {
  grid.history.reset();
  grid.writes.toggle();
  llvm::Error error = rehearse(program, grid.options, /*takesTurns=*/true);
  grid.writes.toggle();
  return error;
}

llvm::Error Launch::run() {
  const LaunchOptions &options = grid.options;
  threadCount = std::min<uint64_t>(
      llvm::hardware_concurrency(options.threads).compute_thread_count(),
      grid.history || options.waitsForEarlierClusters
          ? 1
          : grid.countClustersToRun());
  std::vector<std::jthread> threads;
  threads.reserve(threadCount);
  for (unsigned i = 0; i < threadCount; ++i)
    threads.emplace_back([this] { work(); });

  auto waitForThreads = [&] {
    std::unique_lock lock(mutex);
    return threadFinished.wait_for(lock, std::chrono::milliseconds(100), [&] {
      return finishedThreads == threadCount;
    });
  };
  bool isCancelled = false;
  while (!isCancelled && !waitForThreads()) {
    flushOutput();
    uint64_t size = getVolume(grid.clusterShape);
    isCancelled = options.console.keepGoing &&
                  !options.console.keepGoing(grid.finishedClusters * size,
                                             grid.countClustersToRun() * size);
  }
  grid.cancelAll();
  threads.clear();

  if (isCancelled)
    return llvm::createStringError("the simulation was interrupted");
  flushOutput();
  if (failure)
    return makeError(grid.program, failure->second);
  if (grid.history && grid.history->hasAtomics() && !grid.takesTurns &&
      grid.countClustersToRun() > 1)
    if (llvm::Error error = runInAnotherOrder())
      return error;
  if (profiler)
    options.console.report(profiler->finish());
  return llvm::Error::success();
}

} // namespace

std::pair<unsigned, unsigned> getSmsAndSharedBytes(llvm::StringRef target) {
  Capacities capacities = getCapacities(target);
  return {capacities.multiprocessors, capacities.sharedBytes};
}

llvm::Expected<Kernel> Kernel::load(llvm::StringRef ptx,
                                    llvm::StringRef entry) {
  try {
    auto program =
        std::make_shared<Program>(loadProgram(syntax::parse(ptx), entry));
    program->text = ptx;
    return Kernel(std::move(program));
  } catch (const Fault &fault) {
    return llvm::createStringError(describe(fault));
  }
}

llvm::ArrayRef<Parameter> Kernel::getParameters() const {
  return program->parameters;
}

Dim3 Kernel::getClusterShape(const LaunchOptions &options) const {
  return sim::getClusterShape(*program, options);
}

unsigned Kernel::countResidentClusters(const LaunchOptions &options) const {
  auto atLeastOne = [](uint64_t count) { return std::max<unsigned>(count, 1); };
  unsigned size = atLeastOne(getVolume(getClusterShape(options)));
  unsigned warps =
      atLeastOne(llvm::divideCeil(getVolume(options.block), warpSize));
  return program->target.capacities.countClusterPlaces(size) *
         forecastResidents(*program, warps, options.sharedBytes);
}

llvm::Error Kernel::checkGeometry(const LaunchOptions &options) const {
  try {
    verifyGeometry(*program, options);
  } catch (const Fault &fault) {
    return makeError(*program, fault.message);
  }
  return llvm::Error::success();
}

llvm::Error Kernel::launch(const LaunchOptions &options) const {
  if (llvm::Error error = checkGeometry(options))
    return error;
  return Launch(program, options).run();
}

llvm::Error Kernel::rehearse(const LaunchOptions &options) const {
  assert(options.needsHistory() && "nothing else notes the writes");
  if (llvm::Error error = checkGeometry(options))
    return error;
  return Launch::rehearse(program, options, /*takesTurns=*/false);
}

} // namespace quartile::sim
