# Used by ../ptxrun, on a copy of this folder.
CUDA ?= /usr/local/cuda
SOURCE ?= .
VPATH = $(SOURCE)
FLAGS = -std=c++20 -O2 -march=native -fPIC -fvisibility=hidden -fvisibility-inlines-hidden -fno-strict-aliasing \
        -ffp-contract=off -fno-math-errno -fno-trapping-math -Wall -Wextra -Wpedantic -Wshadow \
        -isystem $(CUDA)/include $(EXTRA)
OBJECTS = $(patsubst $(SOURCE)/%.cpp,%.o,$(wildcard $(SOURCE)/*.cpp))

lib/libcuda.so.1: $(OBJECTS)
	mkdir -p lib
	$(CXX) $(FLAGS) -shared -Wl,-soname,libcuda.so.1,-z,defs,-z,nodelete,-Bsymbolic -o $@ $^ -ldl
	ln -sf libcuda.so.1 lib/libcuda.so

%.o: %.cpp common.hpp.gch
	$(CXX) $(FLAGS) -MMD -include common.hpp -c $< -o $@

# Precompiling the standard headers halves the build time.
common.hpp.gch: base.hpp
	echo '#include "$(SOURCE)/base.hpp"' > common.hpp
	$(CXX) $(FLAGS) -x c++-header common.hpp -o $@

-include $(OBJECTS:.o=.d)
