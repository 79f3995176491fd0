quartile_library(QuartileTileGPUAnalysis
  AccumulatorChain.cpp
  Aliasing.cpp
  AxisAnalysis.cpp
  ControlFlow.cpp
  Exchange.cpp
  GlobalAccess.cpp
  HostValues.cpp
  Replication.cpp

  PCH MLIRHeaders
  LINK QuartileTileGPUIR QuartileTileIR QuartileRuntime MLIRFuncDialect
       MLIRSCFDialect)
