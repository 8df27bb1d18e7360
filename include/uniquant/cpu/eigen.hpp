#pragma once

#ifdef __NVCC__  // it warns of Eigen's annotations
#pragma nv_diagnostic push
#pragma nv_diag_suppress 20012
#endif

#include <Eigen/Core>
#include <unsupported/Eigen/CXX11/ThreadPool>

#ifdef __NVCC__
#pragma nv_diagnostic pop
#endif
