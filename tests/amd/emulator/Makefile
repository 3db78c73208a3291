# make ROCM=<a ROCm with HSA's and comgr's headers> BUILD=<a folder for the output>
SOURCES = $(wildcard isa/*.cpp hsa/*.cpp system/*.cpp)
OBJECTS = $(SOURCES:%.cpp=$(BUILD)/%.o)
CXXFLAGS = -std=gnu++20 -O1 -Wall -Wextra -fPIC -fvisibility-inlines-hidden \
    -fno-semantic-interposition -fno-strict-aliasing -ffp-contract=off \
    -DLITTLEENDIAN_CPU -idirafter $(ROCM)/include

$(BUILD)/libhsa-runtime64.so.1: $(OBJECTS)
	$(CXX) -shared -pthread -o $@.new $^ -Wl,-soname,$(@F),--version-script=exports.map
	mv $@.new $@

$(BUILD)/%.o: %.cpp
	mkdir -p $(@D)
	$(CXX) $(CXXFLAGS) -c $< -o $@
