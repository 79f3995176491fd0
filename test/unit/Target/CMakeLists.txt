quartile_unit_test(TargetTests
  DescriptorsTest.cpp
  TargetTest.cpp

  LINK QuartileTarget)
