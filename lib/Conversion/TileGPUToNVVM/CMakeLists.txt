quartile_library(QuartileTileGPUToNVVM
  ApplyScale.cpp
  BlockDot.cpp
  Buffers.cpp
  Casts.cpp
  Cluster.cpp
  ConvertLayout.cpp
  CopyAsync.cpp
  Debug.cpp
  Elementwise.cpp
  Emitter.cpp
  Fragment.cpp
  GlobalMemory.cpp
  InlineAsm.cpp
  LoopCounters.cpp
  Math.cpp
  Occupancy.cpp
  Prefetch.cpp
  Program.cpp
  Reduce.cpp
  RingInfo.cpp
  Rings.cpp
  Schedule.cpp
  SetUp.cpp
  Shape.cpp
  SharedMemory.cpp
  Tcgen05.cpp
  TileGPUToNVVM.cpp
  Wgmma.cpp

  PCH NVVMHeaders
  LINK QuartileTileGPUAnalysis MLIRArithToLLVM MLIRControlFlowToLLVM
       MLIRNVVMToLLVM MLIRSCFToControlFlow MLIRSCFTransforms)
