quartile_unit_test(LayoutTests
  LinearLayoutTest.cpp
  NamedLayoutsTest.cpp

  LINK QuartileLayout)
