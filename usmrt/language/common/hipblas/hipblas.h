// For host code, which usmrt leaves out. Files of kernels often include it all the same.
