quartile_library(QuartileTileGPUIR
  Attributes.cpp
  BufferOps.cpp
  CacheOps.cpp
  ClusterOps.cpp
  Dialect.cpp
  GridOps.cpp
  MmaOps.cpp
  PlanOps.cpp
  RingOps.cpp
  RoleOps.cpp
  TmaOps.cpp
  Types.cpp

  PCH MLIRHeaders
  LINK QuartileLayout QuartileTarget QuartileTileIR
       MLIRFuncDialect MLIRInferTypeOpInterface MLIRSCFDialect
       MLIRSideEffectInterfaces)
