quartile_unit_test(LayoutTests
  LinearLayoutTest.cpp
  NamedLayoutsTest.cpp
  WarpTilingTest.cpp

  LINK QuartileLayout)
