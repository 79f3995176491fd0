quartile_library(QuartileTileGPUTransforms
  ExpandViews.cpp
  SetTarget.cpp

  PCH MLIRHeaders
  LINK QuartileTileGPUAnalysis MLIRPass MLIRTransformUtils)
