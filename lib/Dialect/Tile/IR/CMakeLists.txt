quartile_library(QuartileTileIR
  DotOps.cpp
  ExtraOps.cpp
  IndexOps.cpp
  PointerOps.cpp
  ProgramOps.cpp
  ReduceOps.cpp
  ShapeOps.cpp
  TileDialect.cpp
  TileTypes.cpp
  ViewOps.cpp
  PCH MLIRHeaders
  LINK MLIRArithDialect MLIRFuncDialect MLIRMathDialect MLIRSCFDialect)
