#pragma once

#include <benchmark/benchmark.h>

#include <algorithm>
#include <cstdio>
#include <map>
#include <string>
#include <vector>

/// Prints a Markdown table of each benchmark's best repetition, beside those it is compared with.
/// Names are "what/size"; a benchmark is compared with others of its size.
class RatioReporter : public benchmark::BenchmarkReporter {
 public:
  void add_row(const std::string& name, std::size_t bytes, const std::vector<std::string>& rivals) {
    rows_.push_back({name, bytes, rivals});
  }

  bool ReportContext(const Context& /*context*/) override { return true; }

  void ReportRuns(const std::vector<Run>& runs) override {
    for (const Run& run : runs) {
      if (run.run_type != Run::RT_Iteration) continue;
      double& best = speeds_[run.run_name.function_name];
      best = std::max(best, run.counters.at("bytes_per_second").value / 1e9);
    }
  }

  void Finalize() override {
    std::printf("| Benchmark | ns a call | GB/s as float32 | Ratios |\n|---|---|---|---|\n");
    for (const Row& row : rows_) {
      if (!speeds_.contains(row.name)) continue;
      const double speed = speeds_[row.name];
      std::printf("| %s | %.0f | %.1f |", row.name.c_str(), static_cast<double>(row.bytes) / speed,
                  speed);
      for (const std::string& rival : row.rivals) {
        const auto found = speeds_.find(rival + row.name.substr(row.name.rfind('/')));
        if (found == speeds_.end()) {
          std::printf(" %s skipped;", rival.c_str());
        } else {
          std::printf(" %.2f x %s;", speed / found->second, rival.c_str());
        }
      }
      std::printf(" |\n");
    }
  }

 private:
  struct Row {
    std::string name;
    std::size_t bytes;
    std::vector<std::string> rivals;
  };

  std::vector<Row> rows_;
  std::map<std::string, double> speeds_;
};
