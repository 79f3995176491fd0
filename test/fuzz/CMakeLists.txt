# libFuzzer over its own copy of the simulator, under ASan and UBSan. It is built
# only on request, and needs Clang with its runtime libraries.
get_target_property(sources QuartileSimulator SOURCES)
get_target_property(folder QuartileSimulator SOURCE_DIR)
get_target_property(headers QuartileSimulator PRECOMPILE_HEADERS)
list(TRANSFORM sources PREPEND ${folder}/)

add_executable(quartile-fuzz-ptx EXCLUDE_FROM_ALL FuzzPTX.cpp ${sources})
set(sanitizers -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all)
target_compile_options(quartile-fuzz-ptx PRIVATE
  ${sanitizers} -O0 -gline-tables-only)
# ASan's allocator must be visible to the C++ library.
get_target_property(link_options quartile-fuzz-ptx LINK_OPTIONS)
list(FILTER link_options EXCLUDE REGEX exclude-libs)
set_property(TARGET quartile-fuzz-ptx
  PROPERTY LINK_OPTIONS ${link_options} ${sanitizers})
target_include_directories(quartile-fuzz-ptx PRIVATE ${folder})
quartile_precompile(quartile-fuzz-ptx ${headers})
target_link_libraries(quartile-fuzz-ptx PRIVATE LLVMSupport)
set_target_properties(quartile-fuzz-ptx PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
