quartile_python_module(cost Module.cpp LINK QuartileCost)
