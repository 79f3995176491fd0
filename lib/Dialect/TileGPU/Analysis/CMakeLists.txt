quartile_library(QuartileTileGPUAnalysis
  AccumulatorChain.cpp
  Aliasing.cpp
  AxisAnalysis.cpp
  Exchange.cpp
  GlobalAccess.cpp
  HostValues.cpp
  Replication.cpp

  PCH MLIRHeaders
  LINK QuartileAnalysis QuartileTileGPUIR QuartileTileIR QuartileRuntime
       MLIRFuncDialect MLIRSCFDialect)
