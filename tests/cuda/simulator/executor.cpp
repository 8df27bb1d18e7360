#include "executor.hpp"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <numeric>
#include <random>

namespace simulator {

void fail(const std::string& message) {
  std::fprintf(stderr, "simulator: %s\n", message.c_str());
  std::abort();
}

namespace {

constexpr std::size_t warp_size = 32;

/// Who has used each byte of shared memory since the last barrier.
class RaceDetector {
 public:
  explicit RaceDetector(std::size_t size) : uses_(size) {}

  void barrier() { ++epoch_; }

  [[nodiscard]] bool races(Word byte, std::size_t thread, Action action) {
    Use& use = uses_[byte];
    if (use.epoch != epoch_) use = {epoch_, thread, action};
    if (use.thread != thread) use.thread = several;
    if (use.action != action) use.action = Action::Store;
    return use.thread == several && use.action == Action::Store;
  }

 private:
  static constexpr std::size_t several = SIZE_MAX;

  struct Use {
    std::size_t epoch = 0;
    std::size_t thread = 0;
    Action action = Action::Load;  ///< Store if there were different ones.
  };

  std::vector<Use> uses_;
  std::size_t epoch_ = 1;
};

class BlockRunner {
 public:
  BlockRunner(const Launch& launch, const Memory& memory)
      : launch_(launch),
        kernel_(*launch.kernel),
        memory_(memory),
        parameters_(launch.parameters),
        shared_(kernel_.shared_bytes + launch.dynamic_shared_bytes),
        races_(shared_.size()),
        registers_(launch.threads * kernel_.registers),
        waiting_at_(launch.threads) {}

  void run(std::size_t block) {
    std::fill(shared_.begin(), shared_.end(), 0xa5);
    for (std::size_t thread = 0; thread < launch_.threads; ++thread) {
      const std::array specials{thread, thread % warp_size, launch_.threads, block, launch_.blocks};
      std::copy(specials.begin(), specials.end(), registers_of(thread));
      waiting_at_[thread] = nullptr;
    }
    const auto has_ended = [](const Instruction* at) {
      return at != nullptr && at->action == Action::Return;
    };
    while (!std::all_of(waiting_at_.begin(), waiting_at_.end(), has_ended)) {
      races_.barrier();
      for (std::size_t first = 0; first < launch_.threads; first += warp_size) run_warp(first);
    }
  }

 private:
  Word* registers_of(std::size_t thread) { return &registers_[thread * kernel_.registers]; }

  Word read(const Word* registers, Operand operand) const {
    return operand >= 0 ? registers[operand] : *(kernel_.constants.data() + ~operand);
  }

  Inputs inputs_of(const Instruction& in, const Word* registers) const {
    return {read(registers, in.inputs[0]), read(registers, in.inputs[1]),
            read(registers, in.inputs[2]), read(registers, in.inputs[3])};
  }

  [[noreturn]] void fault(const char* problem, const Instruction& in, std::size_t thread) {
    fail(std::string(problem) + " in thread " + std::to_string(thread) + " of block " +
         std::to_string(registers_of(thread)[Block]) + ", at `" + std::string(in.text) + "` in " +
         kernel_.name);
  }

  /// Up to the block's next barrier.
  void run_warp(std::size_t first) {
    const std::size_t end = std::min(first + warp_size, launch_.threads);
    const auto shuffles = [](const Instruction* at) { return at->action == Action::Shuffle; };
    while (true) {
      for (std::size_t thread = first; thread < end; ++thread) run_thread(thread);
      const auto* const lanes = &waiting_at_[first];
      const auto* const found = std::find_if(lanes, lanes + (end - first), shuffles);
      if (found == lanes + (end - first)) return;
      shuffle(**found, first, end);
    }
  }

  void shuffle(const Instruction& in, std::size_t first, std::size_t end) {
    std::array<Inputs, warp_size> inputs{};
    for (std::size_t lane = 0; lane < warp_size; ++lane) {
      if (first + lane >= end || waiting_at_[first + lane] != &in) {
        fault("a lane misses a shuffle", in, first);
      }
      inputs[lane] = inputs_of(in, registers_of(first + lane));
    }
    for (std::size_t lane = 0; lane < warp_size; ++lane) {
      const auto [value, distance, limit, members] = inputs[lane];
      const Word segment = limit >> 8 & 31;
      const Word source = in.operation(in, {lane, distance & 31});
      const bool is_inside = source <= ((lane & segment) | (limit & 31 & ~segment));
      Word* const registers = registers_of(first + lane);
      registers[in.results[0]] = is_inside ? inputs[source][0] : value;
      if (in.count == 2) registers[in.results[1]] = is_inside ? 1 : 0;
    }
  }

  /// Up to a barrier, a shuffle or the end.
  void run_thread(std::size_t thread) {
    const Instruction* at = waiting_at_[thread];
    if (at != nullptr && at->action == Action::Return) return;
    Word* const registers = registers_of(thread);
    for (at = at == nullptr ? kernel_.code.data() : at + 1;;) {
      const Instruction& in = *at++;
      if (((read(registers, in.guard) & 1) != 0) != in.guard_value) continue;
      const Inputs inputs = inputs_of(in, registers);
      switch (in.action) {
        case Action::Compute:
          registers[in.results[0]] = in.operation(in, inputs);
          break;
        case Action::Join:
        case Action::Split:
          regroup(in, inputs, registers);
          break;
        case Action::Load:
        case Action::Store:
        case Action::Atomic:
          access(in, inputs, thread);
          break;
        case Action::Branch:
          at = &kernel_.code[in.offset];
          break;
        default:
          waiting_at_[thread] = &in;
          return;
      }
    }
  }

  static void regroup(const Instruction& in, const Inputs& inputs, Word* registers) {
    const Type part{'b', in.type.bits / static_cast<int>(in.count)};
    Word joined = 0;
    for (std::size_t i = 0; i < in.count; ++i) {
      const int shift = static_cast<int>(i) * part.bits;
      joined |= part.extend(inputs[i]) << shift;
      if (in.action == Action::Split) registers[in.results[i]] = inputs[0] >> shift;
    }
    if (in.action == Action::Join) registers[in.results[0]] = joined;
  }

  void access(const Instruction& in, const Inputs& inputs, std::size_t thread) {
    Word* const registers = registers_of(thread);
    const auto size = static_cast<std::size_t>(in.type.bits / 8);
    std::uint8_t* bytes =
        locate(in, read(registers, in.address) + in.offset, size * in.count, thread);
    for (std::size_t i = 0; i < in.count; ++i, bytes += size) {
      Word old = 0;
      std::memcpy(&old, bytes, size);
      if (in.action != Action::Store) registers[in.results[i]] = in.type.extend(old);
      if (in.action == Action::Load) continue;
      const Word next = in.action == Action::Store ? inputs[i] : in.operation(in, {old, inputs[0]});
      std::memcpy(bytes, &next, size);
    }
  }

  std::uint8_t* locate(const Instruction& in, Word address, std::size_t size, std::size_t thread) {
    if (address % size != 0) fault("a misaligned access", in, thread);
    if (in.space == Space::Global) {
      const Allocation* const found = memory_.find(address, size);
      if (found == nullptr) fault("an access out of bounds", in, thread);
      if (found->device != launch_.device && found->device != host) {
        fault("an access to another device", in, thread);
      }
      return found->bytes + (address - found->address);
    }
    std::vector<std::uint8_t>& space = in.space == Space::Shared ? shared_ : parameters_;
    address = static_cast<std::uint32_t>(address);
    if (address + size > space.size()) fault("an access out of bounds", in, thread);
    for (std::size_t i = 0; in.space == Space::Shared && i < size; ++i) {
      if (races_.races(address + i, thread, in.action)) fault("a race", in, thread);
    }
    return &space[address];
  }

  const Launch& launch_;
  const Kernel& kernel_;
  const Memory& memory_;
  std::vector<std::uint8_t> parameters_;
  std::vector<std::uint8_t> shared_;
  RaceDetector races_;
  std::vector<Word> registers_;
  std::vector<const Instruction*> waiting_at_;
};

}  // namespace

void execute(const Launch& launch, const Memory& memory) {
  constexpr std::size_t sample = 64;
  const bool is_sampled = launch.blocks > 100'000;
  std::vector<std::size_t> blocks(is_sampled ? 2 * sample : launch.blocks);
  std::iota(blocks.begin(), blocks.end(), 0);
  if (is_sampled) std::iota(blocks.begin() + sample, blocks.end(), launch.blocks - sample);
  std::shuffle(blocks.begin(), blocks.end(), std::mt19937(launch.blocks));
  BlockRunner runner(launch, memory);
  for (const std::size_t block : blocks) runner.run(block);
}

}  // namespace simulator
