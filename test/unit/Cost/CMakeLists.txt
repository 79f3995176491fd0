quartile_unit_test(CostTests
  RankingTest.cpp
  RulesTest.cpp

  LINK QuartileCost)
