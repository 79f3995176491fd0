quartile_library(QuartileTileGPUToNVVM
  Emitter.cpp
  Fragment.cpp
  Program.cpp
  TileGPUToNVVM.cpp

  PCH NVVMHeaders
  LINK QuartileTileGPUAnalysis MLIRArithToLLVM MLIRControlFlowToLLVM
       MLIRNVVMToLLVM MLIRSCFToControlFlow MLIRSCFTransforms)
