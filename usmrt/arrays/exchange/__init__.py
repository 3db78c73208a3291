"""Arrays shared with other libraries, through DLPack and the CUDA array interface."""
