quartile_unit_test(SimulatorTests
  DescriptorTest.cpp
  FormatsTest.cpp
  WavesTest.cpp
  LINK QuartileSimulator)
target_include_directories(SimulatorTests PRIVATE
  ${PROJECT_SOURCE_DIR}/lib/Simulator)
