quartile_library(QuartileTileGPUTransforms
  Allocate.cpp
  AssignLayouts.cpp
  AssignRoles.cpp
  DecodeDots.cpp
  ExpandViews.cpp
  InsertBarriers.cpp
  Factors.cpp
  LayoutRules.cpp
  OverlapWgmma.cpp
  PrefetchLoads.cpp
  Resources.cpp
  Rings.cpp
  SelectMma.cpp
  SetTarget.cpp
  ShapeDots.cpp
  ShareRings.cpp
  SizeRings.cpp
  SliceDots.cpp
  SplitRoles.cpp
  Staging.cpp
  TmaCopy.cpp
  WriteManifest.cpp

  PCH MLIRHeaders
  LINK QuartileTileGPUAnalysis MLIRPass MLIRTransformUtils)
