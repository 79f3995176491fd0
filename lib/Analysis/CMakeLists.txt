quartile_library(QuartileAnalysis
  ControlFlow.cpp
  Dependencies.cpp
  PCH MLIRHeaders
  LINK MLIRSCFDialect)
