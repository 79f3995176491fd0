quartile_library(QuartileTileGPUTransforms
  AssignLayouts.cpp
  ExpandViews.cpp
  LayoutRules.cpp
  SetTarget.cpp

  PCH MLIRHeaders
  LINK QuartileTileGPUAnalysis MLIRPass MLIRTransformUtils)
