quartile_library(QuartileTileGPUTransforms
  Allocate.cpp
  AssignLayouts.cpp
  AssignRoles.cpp
  CopyAsync.cpp
  DecodeDots.cpp
  ExpandVectorDots.cpp
  ExpandViews.cpp
  Factors.cpp
  InsertBarriers.cpp
  LayoutRules.cpp
  OverlapWgmma.cpp
  Preconditions.cpp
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
