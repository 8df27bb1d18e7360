#pragma once

#ifdef __CUDACC__
#define UNIQUANT_HOST_DEVICE __host__ __device__
#else
#define UNIQUANT_HOST_DEVICE
#endif
