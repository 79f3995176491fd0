quartile_library(QuartileTarget
  Descriptors.cpp
  Target.cpp

  LINK QuartileLayout)
