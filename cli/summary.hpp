#pragma once

// Reports as text for people.

#include <algorithm>
#include <array>
#include <cmath>
#include <iomanip>
#include <map>
#include <ostream>
#include <string>
#include <utility>
#include <vector>

#include "sizes.hpp"
#include "uniquant/model/report.hpp"

namespace uniquant::cli {

/// "1,234 tensors"
inline std::string count_text(std::uint64_t count, const char* noun) {
  std::string digits = text(count);
  for (std::size_t end = digits.size(); end > 3; end -= 3) digits.insert(end - 3, ",");
  return text(digits, ' ', noun, count == 1 ? "" : "s");
}

inline std::string storage_text(const TensorReport& tensor) {
  if (tensor.stored_type) return std::string(name_of(*tensor.stored_type));
  if (tensor.codec == "floats") return "short floats";
  if (!tensor.format) return tensor.codec;
  if (!tensor.granularity) return text(tensor.format->bits, " bits");
  return text(tensor.format->bits, " bits per ",
              tensor.granularity == QuantizationGranularity::PerTensor ? "tensor" : "channel");
}

inline std::string error_text(const ErrorStats& error) {
  return error.max_error == 0 ? "no error" : fixed(error.sqnr(), 1) + " dB";
}

/// Left-aligned columns.
inline void print_table(std::ostream& out, const std::vector<std::vector<std::string>>& rows) {
  const auto length = [](const std::string& cell) {  // in characters, not bytes
    return static_cast<std::size_t>(
        std::count_if(cell.begin(), cell.end(), [](char c) { return (c & 0xc0) != 0x80; }));
  };
  constexpr std::size_t widest = 60;
  std::vector<std::size_t> widths(rows.empty() ? 0 : rows.front().size());
  for (const auto& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i) {
      widths[i] = std::clamp(length(row[i]), widths[i], widest);
    }
  }
  for (const auto& row : rows) {
    std::string line;
    for (std::size_t i = 0; i < row.size(); ++i) {
      line += "  " + row[i] + std::string(widths[i] - std::min(widths[i], length(row[i])), ' ');
    }
    out << line.substr(0, line.find_last_not_of(' ') + 1) << '\n';
  }
}

inline void print_forest(std::ostream& out, const ForestReport& forest) {
  if (forest.trees == 0) return;
  out << count_text(forest.trees, "tree") << " with " << count_text(forest.nodes, "node")
      << "; every row reaches the same leaves\n";
  if (forest.margin_error_bound == 0) {
    out << "Predictions are exact\n";
  } else {
    out << text(std::setprecision(5), "Margins change by at most ", forest.margin_error_bound,
                std::setprecision(2), ", and typically by ", forest.typical_margin_error, '\n');
  }
  if (!forest.has_statistics) {
    out << "For prediction only: without covers and gains, SHAP, importance and pruning fail\n";
  }
}

inline void print_sizes(std::ostream& out, const Report& report) {
  out << (report.source.empty() ? "A model in the format " + printable(report.format)
                                : printable(report.source.string()));
  if (report.source_bytes != 0) out << " (" << size_text(report.source_bytes) << ')';
  if (!report.output.empty()) {
    const double ratio =
        static_cast<double>(report.source_bytes) / static_cast<double>(report.output_bytes);
    out << " -> " << printable(report.output.string()) << " (" << size_text(report.output_bytes)
        << ')';
    if (ratio >= 1.05) out << ", " << fixed(ratio, 1) << " times smaller";
  }
  if (report.forest) return print_forest(out << '\n', *report.forest);
  out << '\n' << count_text(report.parameters(), "parameter");
  if (report.bits_per_parameter() > 0) {
    out << " at " << fixed(report.bits_per_parameter(), 2) << " bits each, counting the whole file";
  }
  if (report.target_bytes) out << "; the target was " << size_text(*report.target_bytes);
  out << '\n';
}

/// One row for each way of storing and its reason.
inline void print_groups(std::ostream& out, const Report& report) {
  std::map<std::pair<std::string, std::string>, std::pair<std::uint64_t, std::uint64_t>> groups;
  for (const TensorReport& tensor : report.tensors) {
    if (tensor.role == Role::Leaves) continue;
    auto& [tensors, values] = groups[{storage_text(tensor), printable(tensor.reason)}];
    ++tensors;
    values += tensor.count();
  }
  std::vector<std::vector<std::string>> rows;
  rows.reserve(groups.size() + 1);
  for (const auto& [kind, total] : groups) {
    rows.push_back({kind.first, count_text(total.first, "tensor"),
                    count_text(total.second, "value"), kind.second});
  }
  if (report.left_out_tensors != 0) {
    rows.push_back({"left out", count_text(report.left_out_tensors, "tensor"),
                    size_text(report.left_out_bytes),
                    "optimizer state; --keep-optimizer keeps it"});
  }
  print_table(out, rows);
  for (const std::string& note : report.notes) out << "  Note: " << printable(note) << '\n';
}

inline void print_worst(std::ostream& out, const Report& report) {
  std::multimap<double, std::vector<std::string>> by_error;
  for (const TensorReport& tensor : report.tensors) {
    if (!tensor.error || tensor.error->max_error == 0) continue;
    by_error.insert({tensor.error->sqnr(), {error_text(*tensor.error), printable(tensor.label())}});
  }
  if (by_error.empty() || report.forest) return;
  std::vector<std::vector<std::string>> rows;
  for (const auto& [sqnr, row] : by_error) {
    if (rows.size() < 3) rows.push_back(row);
  }
  out << "Worst tensors, by signal to noise:\n";
  print_table(out, rows);
}

/// A wrong guess does not show in a tensor's error, so the user is told which were guessed.
inline void print_guesses(std::ostream& out, const Report& report) {
  constexpr std::size_t most = 5;
  std::string names;
  std::size_t count = 0;
  for (const TensorReport& tensor : report.tensors) {
    if ((!tensor.format && !tensor.stored_type && tensor.codec != "trellis") ||
        !tensor.is_guess() || tensor.role == Role::Bias || tensor.same_as || !report.config) {
      continue;
    }
    if (++count <= most) names += (count == 1 ? "" : ", ") + printable(tensor.label());
  }
  if (count == 0) return;
  out << "Taken for kernels by their shapes and values, so check the predictions: " << names;
  out << (count > most ? text(" and ", count - most, " more\n") : "\n");
}

inline void print_activations(std::ostream& out, const Report& report) {
  std::map<Activations::Kind, std::uint64_t> kernels;
  for (const TensorReport& tensor : report.tensors) {
    if (tensor.activations) ++kernels[tensor.activations->kind];
  }
  constexpr std::array words{"float", "ranges taken at run time", "calibrated ranges"};
  const char* separator = "Activations: ";
  for (const auto& [kind, count] : kernels) {
    out << std::exchange(separator, ", ") << words[static_cast<std::size_t>(kind)] << " for "
        << count_text(count, "kernel");
  }
  if (!kernels.empty()) out << '\n';
}

inline void print_summary(std::ostream& out, const Report& report) {
  print_sizes(out, report);
  print_groups(out, report);
  print_activations(out, report);
  print_worst(out, report);
  print_guesses(out, report);
}

/// Up to eight cells long, in eighths of a cell.
inline std::string bar(double part) {
  constexpr std::array ends{"", "▏", "▎", "▍", "▌", "▋", "▊", "▉"};
  const auto eighths =
      part > 0 ? static_cast<std::size_t>(std::lround(std::min(part, 1.0) * 64)) : 0;
  std::string cells;
  for (std::size_t i = 0; i < eighths / 8; ++i) cells += "█";
  return cells + ends[eighths % 8];
}

/// Its squared error over its squared values, which is about the harm to its layer's output.
inline double noise_of(const TensorReport& tensor) {
  const ErrorStats error = tensor.error.value_or(ErrorStats{});
  return error.signal_energy > 0 && !tensor.same_as ? error.error_energy / error.signal_energy : 0;
}

inline void print_tensors(std::ostream& out, const Report& report) {
  const bool is_plan = report.output.empty();
  std::vector<std::vector<std::string>> rows{{"Tensor", "Role", "Type", "Shape"}};
  const auto extend = [&](std::initializer_list<std::string> cells) {
    rows.back().insert(rows.back().end(), cells);
  };
  is_plan ? extend({"Plan", "Size", "Reason"})
          : extend({"Stored", "Bits", "Size", "", "SQNR", "Noise", "Reason"});
  double most_bytes = 0;
  double most_noise = 0;
  for (const TensorReport& tensor : report.tensors) {
    most_bytes = std::max(most_bytes, static_cast<double>(tensor.stored_bytes));
    most_noise = std::max(most_noise, noise_of(tensor));
  }
  for (const TensorReport& tensor : report.tensors) {
    std::string shape;
    for (const std::size_t extent : tensor.shape) shape += text(shape.empty() ? "" : "x", extent);
    rows.push_back({printable(tensor.label()), std::string(name_of(tensor.role)),
                    printable(tensor.dtype), shape.empty() ? "scalar" : shape,
                    storage_text(tensor)});
    if (is_plan) {
      extend({size_text(tensor.size_bytes()), printable(tensor.reason)});
      continue;
    }
    const auto bytes = static_cast<double>(tensor.stored_bytes);
    const std::optional<ErrorStats> error = tensor.error;
    extend({tensor.count() == 0 ? "" : fixed(8 * bytes / static_cast<double>(tensor.count()), 2),
            size_text(tensor.stored_bytes), bar(bytes / most_bytes),
            error ? error_text(*error) : "", bar(noise_of(tensor) / most_noise),
            printable(tensor.reason)});
  }
  print_table(out, rows);
}

}  // namespace uniquant::cli
