quartile_library(QuartileTileGPUAnalysis
  AxisAnalysis.cpp
  Exchange.cpp
  GlobalAccess.cpp

  PCH MLIRHeaders
  LINK QuartileTileGPUIR QuartileTileIR)
