quartile_library(QuartileTileGPUAnalysis
  AxisAnalysis.cpp
  Exchange.cpp

  PCH MLIRHeaders
  LINK QuartileTileGPUIR QuartileTileIR)
