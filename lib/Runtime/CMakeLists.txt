quartile_library(QuartileRuntime
  CudaDevice.cpp
  CudaDriver.cpp
  Device.cpp
  Launcher.cpp
  Manifest.cpp
  LINK LLVMSupport ${CMAKE_DL_LIBS})

# This code runs at every launch, whatever the build type.
target_compile_options(QuartileRuntime PRIVATE -O2)
