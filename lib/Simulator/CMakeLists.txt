find_package(Threads REQUIRED)

quartile_library(QuartileSimulator
  Checks.cpp
  Clock/Clock.cpp
  Clock/DataFlow.cpp
  Clock/MemorySystem.cpp
  Clock/Multiprocessor.cpp
  Clock/Occupancy.cpp
  Clock/Operation.cpp
  Clock/Peepholes.cpp
  Clock/Pressure.cpp
  Clock/Replay.cpp
  Clock/Schedule.cpp
  Clock/Spills.cpp
  Clock/Timeline.cpp
  Clock/Waves.cpp
  Decode/Decoder.cpp
  Decode/SpecialRegisters.cpp
  Decode/Symbols.cpp
  Instructions/AsyncCopy.cpp
  Instructions/Atomic.cpp
  Instructions/Barrier.cpp
  Instructions/Bits.cpp
  Instructions/BulkCopy.cpp
  Instructions/Collective.cpp
  Instructions/Compare.cpp
  Instructions/Control.cpp
  Instructions/Convert.cpp
  Instructions/Float.cpp
  Instructions/Instructions.cpp
  Instructions/Integer.cpp
  Instructions/Lanewise.cpp
  Instructions/LoadStore.cpp
  Instructions/MBarrier.cpp
  Instructions/MatrixOperand.cpp
  Instructions/MmaDescriptor.cpp
  Instructions/MmaSync.cpp
  Instructions/Move.cpp
  Instructions/Tcgen05Memory.cpp
  Instructions/Tcgen05Mma.cpp
  Instructions/TensorMapEdit.cpp
  Instructions/Transfer.cpp
  Instructions/Trap.cpp
  Instructions/Wgmma.cpp
  Loader/Loader.cpp
  Machine/AccessHistory.cpp
  Machine/Addressing.cpp
  Machine/ArrayMap.cpp
  Machine/Cluster.cpp
  Machine/Cta.cpp
  Machine/GlobalFlags.cpp
  Machine/GlobalHistory.cpp
  Machine/GlobalMemory.cpp
  Machine/Grid.cpp
  Machine/GridClock.cpp
  Machine/MBarrier.cpp
  Machine/Meter.cpp
  Machine/Profiler.cpp
  Machine/Recorder.cpp
  Machine/Registers.cpp
  Machine/SharedMemory.cpp
  Machine/Target.cpp
  Machine/TensorMemory.cpp
  Machine/Warp.cpp
  Numerics/Formats.cpp
  Numerics/MatrixProduct.cpp
  SimulatedDevice.cpp
  Simulator.cpp
  Syntax/Lexer.cpp
  Syntax/Parser.cpp
  Syntax/Types.cpp
  TensorMap.cpp
  LINK LLVMSupport Threads::Threads)
target_include_directories(QuartileSimulator PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})

# The tests spend most of their time here, so every build type optimises it. A
# fused multiply-add is right only where it cannot change the result.
target_compile_options(QuartileSimulator PRIVATE
  -O2 -fno-math-errno -fno-trapping-math -ffp-contract=off)
set_source_files_properties(Numerics/MatrixProduct.cpp PROPERTIES
  COMPILE_OPTIONS -ffp-contract=fast)
quartile_precompile(QuartileSimulator
  <llvm/ADT/STLExtras.h> <llvm/ADT/StringMap.h> <llvm/Support/Error.h>
  <llvm/Support/FormatVariadic.h> <deque> <functional> <map> <mutex> <random>)
set_source_files_properties(Numerics/MatrixProduct.cpp PROPERTIES
  SKIP_PRECOMPILE_HEADERS ON)
