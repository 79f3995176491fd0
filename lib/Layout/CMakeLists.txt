quartile_library(QuartileLayout
  LinearLayout.cpp
  NamedLayouts.cpp

  LINK LLVMSupport)
