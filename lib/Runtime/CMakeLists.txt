quartile_library(QuartileRuntime
  Device.cpp
  Manifest.cpp
  LINK LLVMSupport)
