#include "ptx.hpp"

#include <algorithm>
#include <cctype>
#include <map>
#include <optional>
#include <set>

namespace simulator {
namespace {

using Words = std::vector<std::string>;

Words split(std::string_view text, std::string_view separators) {
  Words words;
  while (!text.empty()) {
    const std::size_t length = std::min(text.find_first_of(separators), text.size());
    if (length != 0) words.emplace_back(text.substr(0, length));
    text.remove_prefix(std::min(length + 1, text.size()));
  }
  return words;
}

std::optional<Type> type_named(const std::string& name) {
  if (name == "pred") return Type{'b', 1};
  if (name.starts_with("bf16")) return Type{'h', 16};
  if (name.size() < 2 || std::string_view("busf").find(name[0]) == std::string_view::npos ||
      std::isdigit(name[1]) == 0) {
    return std::nullopt;
  }
  return Type{name[0], std::stoi(name.substr(1))};
}

class Parser {
 public:
  Parser(std::string_view module, const std::string& name) {
    kernel_.name = name;
    const std::size_t entry = module.find(".entry " + name + "(");
    if (entry == std::string_view::npos) fail("there is no PTX for " + name);
    const std::size_t body = module.find('{', entry);
    read_header(module.substr(entry, body - entry));

    std::string_view rest = module.substr(body + 1);
    std::vector<std::string_view> statements;
    for (int depth = 1; depth > 0;) {
      rest.remove_prefix(rest.find_first_not_of(" \t\n;"));
      std::size_t length = 1;
      if (rest[0] == '{' || rest[0] == '}') {
        depth += rest[0] == '{' ? 1 : -1;
      } else if (rest.starts_with("//")) {
        length = rest.find('\n');
      } else if (rest[0] == '$') {
        length = rest.find(':') + 1;
        symbols_[std::string(rest.substr(0, length - 1))] = statements.size();
      } else {
        length = rest.find(';');
        if (rest[0] != '.') statements.push_back(rest.substr(0, length));
        if (rest.starts_with(".shared")) {
          declare(split(rest.substr(0, length), " \t[]"), kernel_.shared_bytes);
        }
      }
      rest.remove_prefix(length);
    }
    kernel_.shared_bytes = (kernel_.shared_bytes + 15) / 16 * 16;
    for (std::size_t at = 0;
         (at = module.find(".extern .shared", at + 1)) != std::string_view::npos;) {
      symbols_[split(module.substr(at, module.find('[', at) - at), " \t").back()] =
          kernel_.shared_bytes;
    }
    for (const std::string_view statement : statements) kernel_.code.push_back(read(statement));
  }

  Kernel take() { return std::move(kernel_); }

 private:
  void read_header(std::string_view header) {
    std::size_t size = 0;
    for (const std::string& line : split(header, "\n")) {
      const Words words = split(line, " \t,[]");
      if (words.empty()) continue;
      if (words[0] == ".param") kernel_.parameters.push_back(declare(words, size));
      if (words[0] == ".maxntid") kernel_.max_threads = std::stoul(words[1]);
    }
  }

  /// From ".param .u64 name" or ".shared .align 8 .b8 name 24".
  Variable declare(const Words& words, std::size_t& end) {
    const bool is_array = std::isdigit(words.back()[0]) != 0;
    const bool is_aligned = words[1] == ".align";
    const auto element = static_cast<std::size_t>(
        type_named(words[is_aligned ? 3 : 1].substr(1)).value_or(Type{}).bits / 8);
    const std::size_t alignment = is_aligned ? std::stoul(words[2]) : element;
    const Variable variable{(end + alignment - 1) / alignment * alignment,
                            element * (is_array ? std::stoul(words.back()) : 1)};
    symbols_[words[words.size() - (is_array ? 2 : 1)]] = variable.offset;
    end = variable.offset + variable.size;
    return variable;
  }

  Operand operand(const std::string& word) {
    const auto constant = [&](Word value) {
      kernel_.constants.push_back(value);
      return ~static_cast<Operand>(kernel_.constants.size() - 1);
    };
    if (word.starts_with("0f") || word.starts_with("0F")) {
      return constant(std::stoull(word.substr(2), nullptr, 16));
    }
    if (word[0] == '-' || std::isdigit(word[0]) != 0) {
      return constant(std::stoull(word, nullptr, 0));
    }
    if (const auto found = symbols_.find(word); found != symbols_.end()) {
      return constant(found->second);
    }
    const auto [found, is_new] =
        registers_.try_emplace(word, static_cast<Operand>(kernel_.registers));
    if (is_new && word.find('.') != std::string::npos) fail("unknown register " + word);
    kernel_.registers += is_new ? 1 : 0;
    return found->second;
  }

  /// Takes the types and the space out of an opcode, and returns the rest.
  static std::string read_opcode(const std::string& opcode, Instruction& instruction) {
    static const std::set<std::string> ignored{"nc", "v2", "v4", "uni", "sync", "to", "global"};
    std::string name;
    int types = 0;
    for (const std::string& part : split(opcode, ".")) {
      if (const std::optional<Type> type = type_named(part)) {
        if (types++ == 0) instruction.type = *type;
        instruction.source = *type;
        if (part.ends_with("x2")) name += ".pair";
      } else if (part == "shared" || part == "param") {
        instruction.space = part == "shared" ? Space::Shared : Space::Parameter;
      } else if (part == "ftz") {
        instruction.flushes = true;
      } else if (!ignored.contains(part)) {
        name += (name.empty() ? "" : ".") + part;
      }
    }
    return name;
  }

  Instruction read(std::string_view text) {
    Instruction instruction{.text = text};
    Words words = split(text, " \t\n,{}|[]+");
    if (words[0][0] == '@') {
      instruction.guard_value = words[0][1] != '!';
      instruction.guard = operand(words[0].substr(instruction.guard_value ? 1 : 2));
      words.erase(words.begin());
    }
    std::string name = read_opcode(words[0], instruction);
    words.erase(words.begin());

    // How many operands come before the address, or else are results.
    std::size_t results = 1;
    if (const std::size_t open = text.find('['); open != std::string_view::npos) {
      const Words address = split(text.substr(open, text.find(']') - open), "[+ ");
      instruction.address = operand(address[0]);
      if (address.size() > 1) instruction.offset = std::stoull(address[1], nullptr, 0);
      results = split(text.substr(0, open), " \t\n,{}").size() - (instruction.guard == one ? 1 : 2);
      const auto place = words.begin() + static_cast<std::ptrdiff_t>(results);
      words.erase(place, place + static_cast<std::ptrdiff_t>(address.size()));
    }
    static const std::map<std::string, Action> actions{
        {"ld", Action::Load},    {"st", Action::Store},    {"atom", Action::Atomic},
        {"bra", Action::Branch}, {"bar", Action::Barrier}, {"shfl", Action::Shuffle},
        {"ret", Action::Return}};
    if (const auto found = actions.find(split(name, ".")[0]); found != actions.end()) {
      instruction.action = found->second;
    } else if (const std::size_t brace = text.find('{'); brace != std::string_view::npos) {
      instruction.action = brace < text.find(',') ? Action::Split : Action::Join;
    }
    switch (instruction.action) {
      case Action::Branch:
        instruction.offset = symbols_.at(words[0]);
        return instruction;
      case Action::Barrier:
        if (name != "bar") fail("unknown barrier: " + std::string(text));
        return instruction;
      case Action::Return:
        return instruction;
      case Action::Split:
        results = words.size() - 1;
        break;
      case Action::Shuffle:
        results = words.size() - 4;
        [[fallthrough]];
      case Action::Atomic:
      case Action::Compute:
        if (instruction.action == Action::Atomic) name.erase(0, 5);
        instruction.operation =
            find_operation(name, instruction.type.kind == 'f' || instruction.source.kind == 'f');
        if (instruction.operation == nullptr) fail("unknown instruction: " + std::string(text));
        break;
      default:
        break;
    }
    for (std::size_t i = 0; i < words.size(); ++i) {
      (i < results ? instruction.results.at(i) : instruction.inputs.at(i - results)) =
          operand(words[i]);
    }
    const bool takes_vector =
        instruction.action == Action::Store || instruction.action == Action::Join;
    instruction.count = takes_vector ? words.size() - results : results;
    return instruction;
  }

  Kernel kernel_;
  std::map<std::string, Word> symbols_;
  std::map<std::string, Operand> registers_{{"%tid.x", Thread},
                                            {"%laneid", Lane},
                                            {"%ntid.x", Threads},
                                            {"%ctaid.x", Block},
                                            {"%nctaid.x", Blocks}};
};

}  // namespace

Kernel parse_kernel(std::string_view module, const std::string& name) {
  return Parser(module, name).take();
}

}  // namespace simulator
