quartile_library(QuartileCost
  Constants.cpp
  DotRules.cpp
  Estimate.cpp
  Mixed.cpp
  Ranking.cpp
  Roofline.cpp
  Share.cpp
  Warps.cpp

  LINK QuartileTarget)
