// What nvcc has made of the kernels, read from the PTX inside the GPU tests.

#include <doctest/doctest.h>

#include <algorithm>
#include <fstream>
#include <sstream>
#include <string>
#include <vector>

namespace {

using Bodies = std::vector<std::string>;

/// The instances of a kernel, for all architectures.
Bodies kernels_named(const std::string& name) {
  static const std::string program = [] {
    std::ostringstream bytes;
    bytes << std::ifstream(UNIQUANT_CUDA_TESTS, std::ios::binary).rdbuf();
    return bytes.str();
  }();
  const std::string entry = ".entry _ZN8uniquant6detail3gpu" + std::to_string(name.size()) + name;
  Bodies bodies;
  for (auto at = program.find(entry); at != std::string::npos; at = program.find(entry, at + 1)) {
    bodies.push_back(
        program.substr(at, std::min(program.find(".entry", at + 1), program.find('\0', at)) - at));
  }
  REQUIRE_MESSAGE(!bodies.empty(), name);
  return bodies;
}

/// Whether an instruction that starts so moves 16 bytes.
bool has_wide(const std::string& body, const std::string& start) {
  for (const char* type : {".v4.u32", ".v4.b32", ".v4.f32", ".v2.u64", ".v2.b64"}) {
    if (body.find(start + type) != std::string::npos) return true;
  }
  return false;
}

}  // namespace

TEST_CASE("the hot kernels move 16 bytes at a time, use no local memory and keep subnormals") {
  for (const std::string name : {"quantize_strips", "quantize_windows", "quantize_long_rows",
                                 "quantize_panels", "encode_anywhere", "dequantize_strips",
                                 "dequantize_windows", "dequantize_cells", "count_in_bins"}) {
    for (const std::string& body : kernels_named(name)) {
      const std::string instance = body.substr(0, body.find('('));
      INFO(instance);
      // A cell's rows are far apart, and each has only a few bytes of codes.
      if (name != "dequantize_cells") CHECK(has_wide(body, "ld.global"));
      if (name.starts_with("dequantize")) CHECK(has_wide(body, "st.global"));
      CHECK(body.find(".local") == std::string::npos);
      for (const char* flushing : {"add", "mul", "fma.rn", "div.approx", "div.full"}) {
        CHECK(body.find(std::string(flushing) + ".ftz") == std::string::npos);
      }
    }
  }
}
