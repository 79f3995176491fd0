quartile_library(QuartileTileGPUToNVVM
  Arithmetic/ApplyScale.cpp
  Arithmetic/BlockDot.cpp
  Arithmetic/Casts.cpp
  Arithmetic/DecodeFp4.cpp
  Arithmetic/Division.cpp
  Arithmetic/Elementwise.cpp
  Arithmetic/Extern.cpp
  Arithmetic/InlineAsm.cpp
  Arithmetic/Masks.cpp
  Arithmetic/Math.cpp
  Arithmetic/RandomRounding.cpp
  Arithmetic/Rescale.cpp
  Arithmetic/Rounding.cpp
  Kernel/Cluster.cpp
  Kernel/Debug.cpp
  Kernel/LoopCounters.cpp
  Kernel/Program.cpp
  Kernel/RelaySums.cpp
  Movement/ConvertLayout.cpp
  Movement/GlobalMemory.cpp
  Movement/Indexing.cpp
  Movement/Reduce.cpp
  Movement/Shape.cpp
  Movement/SharedMemory.cpp
  Roles/Buffers.cpp
  Roles/CopyAsync.cpp
  Roles/LaunchControl.cpp
  Roles/Occupancy.cpp
  Roles/Prefetch.cpp
  Roles/RingInfo.cpp
  Roles/Rings.cpp
  Roles/Schedule.cpp
  Roles/SetUp.cpp
  Roles/Turns.cpp
  Support/Emitter.cpp
  Support/Fragment.cpp
  TensorCore/MmaSync.cpp
  TensorCore/Tcgen05.cpp
  TensorCore/Wgmma.cpp
  TileGPUToNVVM.cpp

  PCH NVVMHeaders
  LINK QuartileTileGPUAnalysis MLIRArithToLLVM MLIRControlFlowToLLVM
       MLIRNVVMToLLVM MLIRSCFToControlFlow MLIRSCFTransforms)
target_include_directories(QuartileTileGPUToNVVM PRIVATE .)
