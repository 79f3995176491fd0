quartile_python_module(simulator Module.cpp LINK QuartileSimulator)
