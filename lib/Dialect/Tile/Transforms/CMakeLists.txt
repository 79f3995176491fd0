quartile_library(QuartileTileTransforms
  Accumulators.cpp
  DecomposeDots.cpp
  ExpandScaledLoads.cpp
  FormScaledDots.cpp
  FuseAccumulators.cpp
  HoistInvariants.cpp
  Pipeline.cpp
  SinkScales.cpp
  PCH MLIRHeaders
  LINK QuartileTileIR MLIRPass MLIRTransforms)
