quartile_python_module(runtime
  Array.cpp
  Backend.cpp
  Dispatch.cpp
  Module.cpp
  Pointers.cpp
  Replay.cpp
  Signature.cpp
  Specializer.cpp
  Torch.cpp
  LINK QuartileRuntime)

# This code runs at every launch, whatever the build type.
target_compile_options(python-runtime PRIVATE -O2)
set_target_properties(python-runtime PROPERTIES INTERPROCEDURAL_OPTIMIZATION ON)
target_compile_definitions(python-runtime PRIVATE
  PYBIND11_NO_ASSERT_GIL_HELD_INCREF_DECREF)
