quartile_library(QuartileLayout
  LinearLayout.cpp
  NamedLayouts.cpp
  WarpTiling.cpp

  LINK LLVMSupport)
