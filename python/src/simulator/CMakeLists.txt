quartile_python_module(simulator Clock.cpp Module.cpp LINK QuartileSimulator)
