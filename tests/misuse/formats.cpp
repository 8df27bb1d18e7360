// Must not compile.

#include "uniquant/quantize.hpp"

uniquant::Format<9, 32> too_wide;
uniquant::Format<4, 33> odd_pack;
uniquant::Format<4, 32, double> double_scales;

void integers() { uniquant::quantize<uniquant::Format<4, 32>>(Eigen::MatrixXi()); }
