# Makes `cmake --install` give a package for find_package(Quartile), with the
# headers and the static libraries of the dialects and passes.

include(CMakePackageConfigHelpers)

set(package_folder lib/cmake/Quartile)
write_basic_package_version_file(QuartileConfigVersion.cmake
  COMPATIBILITY SameMinorVersion)
configure_file(cmake/QuartileConfig.cmake.in QuartileConfig.cmake @ONLY)

install(FILES cmake/StaticMLIR.cmake
              ${PROJECT_BINARY_DIR}/QuartileConfig.cmake
              ${PROJECT_BINARY_DIR}/QuartileConfigVersion.cmake
        DESTINATION ${package_folder} COMPONENT Development)
install(EXPORT QuartileTargets NAMESPACE Quartile::
        DESTINATION ${package_folder} COMPONENT Development)
install(DIRECTORY include/quartile ${PROJECT_BINARY_DIR}/include/quartile
        DESTINATION include COMPONENT Development
        FILES_MATCHING REGEX "\\.(h|td|inc)$" PATTERN CMakeFiles EXCLUDE)
