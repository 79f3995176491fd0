quartile_library(QuartileTileGPUToNVVM
  Casts.cpp
  ConvertLayout.cpp
  Debug.cpp
  Elementwise.cpp
  Emitter.cpp
  Fragment.cpp
  GlobalMemory.cpp
  InlineAsm.cpp
  Math.cpp
  Program.cpp
  Reduce.cpp
  Shape.cpp
  SharedMemory.cpp
  TileGPUToNVVM.cpp

  PCH NVVMHeaders
  LINK QuartileTileGPUAnalysis MLIRArithToLLVM MLIRControlFlowToLLVM
       MLIRNVVMToLLVM MLIRSCFToControlFlow MLIRSCFTransforms)
