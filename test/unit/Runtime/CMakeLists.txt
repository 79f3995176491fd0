quartile_unit_test(RuntimeTests
  LauncherTest.cpp
  ManifestTest.cpp
  LINK QuartileRuntime)
