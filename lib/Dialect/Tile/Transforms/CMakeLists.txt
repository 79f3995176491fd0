quartile_library(QuartileTileTransforms
  DecomposeDots.cpp
  Dots.cpp
  DropDeadState.cpp
  ExpandScaledLoads.cpp
  FlushWeights.cpp
  FoldComparisons.cpp
  FoldViewLoads.cpp
  FormScaledDots.cpp
  FuseAccumulators.cpp
  HoistInvariants.cpp
  IndexAnalysis.cpp
  LaunchValues.cpp
  PadExtents.cpp
  Pipeline.cpp
  Polynomial.cpp
  RaiseLoads.cpp
  RaiseViewBases.cpp
  SinkScales.cpp
  UnsignRemainders.cpp
  Upgrade.cpp
  PCH MLIRHeaders
  LINK QuartileAnalysis QuartileTileIR MLIRPass MLIRTransforms)
