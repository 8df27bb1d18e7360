#pragma once

// The part of PTX that nvcc makes of this project's kernels, and of those of CUB and Thrust.

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace simulator {

using Word = std::uint64_t;

/// Ends the program, as a fault in a kernel ends a CUDA context.
[[noreturn]] void fail(const std::string& message);

struct Type {
  char kind = 'b';  ///< 'b', 'u', 's', 'f', or 'h' for bfloat16.
  int bits = 64;

  /// Registers keep junk above their width, so each reader extends what it takes.
  [[nodiscard]] Word extend(Word word) const {
    const int spare = 64 - bits;
    if (kind != 's') return word << spare >> spare;
    return static_cast<Word>(static_cast<std::int64_t>(word << spare) >> spare);
  }
};

enum class Action : std::uint8_t {
  Compute,
  Join,
  Split,
  Load,
  Store,
  Atomic,
  Branch,
  Barrier,
  Shuffle,
  Return
};
enum class Space : std::uint8_t { Global, Shared, Parameter };

/// A register, or the complement of a constant's index.
using Operand = int;
inline constexpr Operand zero = ~0;
inline constexpr Operand one = ~1;

/// The registers that a thread is given.
enum Special : std::uint8_t { Thread, Lane, Threads, Block, Blocks, SpecialCount };

struct Instruction;
using Inputs = std::array<Word, 4>;
using Operation = Word (*)(const Instruction&, const Inputs&);

struct Instruction {
  Action action = Action::Compute;
  Space space = Space::Global;
  Type type{};
  Type source{};  ///< Of a conversion.
  bool flushes = false;
  bool guard_value = true;
  Operand guard = one;
  Operand address = zero;
  std::size_t count = 0;  ///< Of the results, or of the inputs if those are a vector.
  std::array<Operand, 4> results{};
  std::array<Operand, 4> inputs{zero, zero, zero, zero};
  Word offset = 0;  ///< From the address, or the target of a branch.
  Operation operation = nullptr;
  std::string_view text;
};

struct Variable {
  std::size_t offset;
  std::size_t size;
};

struct Kernel {
  std::string name;
  std::vector<Instruction> code;
  std::vector<Word> constants{0, 1};
  std::vector<Variable> parameters;
  std::size_t registers = SpecialCount;
  std::size_t shared_bytes = 0;  ///< Dynamic shared memory starts here.
  std::size_t max_threads = 1024;
};

Kernel parse_kernel(std::string_view module, const std::string& name);

/// By its opcode and modifiers, less the types: "add", "setp.lt", "mul.wide". Null if it is
/// unknown.
Operation find_operation(const std::string& name, bool on_floats);

}  // namespace simulator
