#pragma once

/// Running a model straight from a .uniq file, without the adapters and their libraries.
///
///     const uniquant::Model model("net.uniq");
///     const uniquant::Embedding words(model, "embedding");
///     const uniquant::Linear hidden(model, "hidden");
///     Eigen::MatrixXf y = hidden * words.lookup(tokens);

#include "uniquant/linear.hpp"
#include "uniquant/model/embedding.hpp"
#include "uniquant/model/stored_model.hpp"
