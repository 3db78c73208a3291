# make ROCM=<a ROCm with HSA's and comgr's headers> BUILD=<a folder for the output>
CXXFLAGS = -std=gnu++20 -O1 -fPIC -ffp-contract=off -fno-strict-aliasing \
    -DLITTLEENDIAN_CPU -idirafter $(ROCM)/include

$(BUILD)/libhsa-runtime64.so.1: $(BUILD)/isa.o $(BUILD)/hsa.o $(BUILD)/stubs.o
	$(CXX) -shared -pthread -o $@.new $^ -Wl,-soname,$(@F),--version-script=version.map \
	    -Wl,--disable-new-dtags,-rpath,$(ROCM)/lib
	mv $@.new $@

$(BUILD)/%.o: %.cpp
	$(CXX) $(CXXFLAGS) -c $< -o $@

$(BUILD)/%.o: %.c
	$(CC) -fPIC -c $< -o $@
