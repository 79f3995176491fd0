# The one place where MLIR and LLVM are linked.
add_library(Quartile SHARED
  AssemblerFaults.cpp
  Backend.cpp
  Builder.cpp
  Compiler.cpp
  Context.cpp
  InputChecks.cpp
  Libdevice.cpp
  Linking.cpp
  Pipeline.cpp
  SourceText.cpp
  StepDown.cpp
  Tools.cpp
  Translation.cpp)
target_precompile_headers(Quartile REUSE_FROM NVVMHeaders)
set_source_files_properties(AssemblerFaults.cpp Backend.cpp Libdevice.cpp
  Linking.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
set_source_files_properties(Libdevice.cpp PROPERTIES
  COMPILE_DEFINITIONS QUARTILE_LIBDEVICE="${QUARTILE_LIBDEVICE_COPY}"
  OBJECT_DEPENDS ${QUARTILE_LIBDEVICE_COPY})
add_dependencies(Quartile QuartileTableGen)
target_link_libraries(Quartile PRIVATE
  QuartileTileGPUToNVVM
  QuartileTileGPUTransforms
  QuartileTileTransforms
  MLIRAsmParser
  MLIRBuiltinToLLVMIRTranslation
  MLIRLLVMToLLVMIRTranslation
  MLIRLspServerLib
  MLIRNVVMToLLVMIRTranslation
  MLIROptLib
  MLIRTransforms
  MLIRTranslateLib
  ${QUARTILE_LLVM_LIBS})
if(NOT QUARTILE_SANITIZE) # The sanitizers' runtime is in the executable.
  target_link_options(Quartile PRIVATE LINKER:--no-undefined)
endif()
install(TARGETS Quartile DESTINATION quartile/_native COMPONENT Python)
