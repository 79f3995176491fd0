quartile_python_module(compiler Module.cpp LINK Quartile)
