// Makes a function with no __device__ the device's, as it is on the other platforms. This is read
// only when a source needs it, since it forbids overloading on __host__ and __device__.
#pragma clang force_cuda_host_device begin
