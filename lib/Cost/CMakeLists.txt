quartile_library(QuartileCost
  Constants.cpp
  DotRules.cpp
  Estimate.cpp
  Issued.cpp
  Mixed.cpp
  Ranking.cpp
  Roofline.cpp
  Share.cpp
  Warps.cpp

  LINK QuartileTarget)

# Close estimates must rank alike on hosts with and without a fused multiply-add.
target_compile_options(QuartileCost PRIVATE -ffp-contract=off)
