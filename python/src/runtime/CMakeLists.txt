quartile_python_module(runtime
  Array.cpp
  Dispatch.cpp
  Module.cpp
  Signature.cpp
  Specializer.cpp
  LINK QuartileRuntime)

# This code runs at every launch, whatever the build type.
target_compile_options(python-runtime PRIVATE -O2)
