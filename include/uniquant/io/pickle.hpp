#pragma once

// Reading a Python pickle as plain data. Nothing is imported or called: the only objects that it
// may build are NumPy's floating-point scalars, which are recognised by name.

#include <algorithm>
#include <cstdint>
#include <deque>
#include <ios>
#include <string>
#include <variant>
#include <vector>

#include "uniquant/io/region_reader.hpp"

namespace uniquant::detail {

/// Protocols 4 and 5. Throws Malformed.
class Pickle {
 public:
  struct Text {
    const std::string* text;
  };
  struct Bytes {
    const std::string* bytes;
  };
  struct List;
  struct Dict;

  /// What only stands on the way to a scalar.
  enum class Numpy : std::uint8_t { ScalarMaker, TypeMaker, Float32, Float64 };

  /// Containers are shared, as in Python, and may hold themselves.
  using Value =
      std::variant<std::monostate, bool, std::int64_t, double, Text, Bytes, List*, Dict*, Numpy>;

  /// Or a tuple.
  struct List {
    std::vector<Value> items;
  };
  /// Keys and values in turns.
  struct Dict : List {};

  explicit Pickle(const Region& bytes) : reader_(bytes) {
    for (auto code = reader_.number<char>(); code != '.'; code = reader_.number<char>()) run(code);
    root_ = pop();
  }

  Pickle(const Pickle&) = delete;
  Pickle& operator=(const Pickle&) = delete;
  ~Pickle() = default;

  [[nodiscard]] const Value& root() const noexcept { return root_; }

 private:
  /// The names are those of Python's pickletools.
  void run(char code) {
    switch (code) {
      case '\x80':  // PROTO
        reader_.take(1);
        return;
      case '\x95':  // FRAME
        reader_.take(8);
        return;
      case '(':  // MARK
        return marks_.push_back(stack_.size());
      case '\x94':  // MEMOIZE
        return memo_.push_back(top());
      case 'h':  // BINGET
        return recall(reader_.number<std::uint8_t>());
      case 'j':  // LONG_BINGET
        return recall(reader_.number<std::uint32_t>());
      case 'N':  // NONE
        return push({});
      case '\x88':  // NEWTRUE
      case '\x89':  // NEWFALSE
        return push(code == '\x88');
      case 'K':  // BININT1
        return push(std::int64_t{reader_.number<std::uint8_t>()});
      case 'M':  // BININT2
        return push(std::int64_t{reader_.number<std::uint16_t>()});
      case 'J':  // BININT
        return push(std::int64_t{reader_.number<std::int32_t>()});
      case '\x8a':  // LONG1
        return push(read_long());
      case 'G':  // BINFLOAT
        return push(reader_.big_endian_number<double>());
      case '\x8c':  // SHORT_BINUNICODE
        return push(Text{read_text(reader_.number<std::uint8_t>())});
      case 'X':  // BINUNICODE
        return push(Text{read_text(reader_.number<std::uint32_t>())});
      case 'C':  // SHORT_BINBYTES
        return push(Bytes{read_text(reader_.number<std::uint8_t>())});
      case '}':  // EMPTY_DICT
        return push(&dicts_.emplace_back());
      case ']':  // EMPTY_LIST
      case ')':  // EMPTY_TUPLE
        return push(&lists_.emplace_back());
      case '\x85':  // TUPLE1
      case '\x86':  // TUPLE2
      case '\x87':  // TUPLE3
        return push(&lists_.emplace_back(List{pop(static_cast<std::size_t>(code - '\x84'))}));
      case 't':  // TUPLE
        return push(&lists_.emplace_back(List{pop(since_mark())}));
      case 'a':  // APPEND
        return extend<List>(1);
      case 'e':  // APPENDS
        return extend<List>(since_mark());
      case 's':  // SETITEM
        return extend<Dict>(2);
      case 'u':  // SETITEMS
        return extend<Dict>(since_mark());
      case '\x93':  // STACK_GLOBAL
        return push(global(pop(2)));
      case 'R':  // REDUCE
        return push(reduce(pop(2)));
      case 'b':  // BUILD
        return check_byte_order(pop());
      default:
        throw Malformed("it has the instruction 0x", std::hex, code & 0xff,
                        ", which plain data does not need");
    }
  }

  template <class T>
  static T as(const Value& value) {
    if (!std::holds_alternative<T>(value)) throw Malformed("it is not plain data");
    return std::get<T>(value);
  }

  void push(const Value& value) { stack_.push_back(value); }
  void recall(std::size_t index) {
    if (index >= memo_.size()) throw Malformed("it refers to nothing");
    push(memo_[index]);
  }

  [[nodiscard]] const Value& top() const {
    if (stack_.empty()) throw Malformed("its stack runs out");
    return stack_.back();
  }

  std::vector<Value> pop(std::size_t count) {
    if (count > stack_.size()) throw Malformed("its stack runs out");
    std::vector<Value> values(stack_.end() - static_cast<std::ptrdiff_t>(count), stack_.end());
    stack_.resize(stack_.size() - count);
    return values;
  }

  Value pop() { return pop(1).front(); }

  std::size_t since_mark() {
    if (marks_.empty()) throw Malformed("its stack runs out");
    const std::size_t mark = marks_.back();
    marks_.pop_back();
    return stack_.size() - mark;
  }

  template <std::derived_from<List> Container>
  void extend(std::size_t count) {
    const std::vector<Value> values = pop(count);
    if (std::same_as<Container, Dict> && count % 2 != 0) throw Malformed("a key has no value");
    std::vector<Value>& items = as<Container*>(top())->items;
    items.insert(items.end(), values.begin(), values.end());
  }

  const std::string* read_text(std::size_t size) {
    return &texts_.emplace_back(text_of(reader_.take(size)));
  }

  std::int64_t read_long() {
    std::string bytes(text_of(reader_.take(reader_.number<std::uint8_t>())));
    if (bytes.size() > sizeof(std::int64_t)) throw Malformed("an integer is too large");
    bytes.resize(sizeof(std::int64_t),
                 !bytes.empty() && (bytes.back() & 0x80) != 0 ? '\xff' : '\0');
    return number_in<std::int64_t>(bytes);
  }

  static Numpy global(const std::vector<Value>& parts) {
    const std::string name = *as<Text>(parts[0]).text + '.' + *as<Text>(parts[1]).text;
    if (name == "numpy.dtype") return Numpy::TypeMaker;
    if (name == "numpy._core.multiarray.scalar" || name == "numpy.core.multiarray.scalar") {
      return Numpy::ScalarMaker;
    }
    throw Malformed("it asks for ", quote(name), ", and nothing in a file is ever run");
  }

  static Value reduce(const std::vector<Value>& call) {
    const auto maker = as<Numpy>(call[0]);
    const std::vector<Value>& arguments = as<List*>(call[1])->items;
    if (maker == Numpy::TypeMaker && !arguments.empty()) {
      if (*as<Text>(arguments[0]).text == "f4") return Numpy::Float32;
      if (*as<Text>(arguments[0]).text == "f8") return Numpy::Float64;
    } else if (maker == Numpy::ScalarMaker && arguments.size() == 2) {
      const auto type = as<Numpy>(arguments[0]);
      const std::string& bytes = *as<Bytes>(arguments[1]).bytes;
      if (type == Numpy::Float32 && bytes.size() == 4) return double{number_in<float>(bytes)};
      if (type == Numpy::Float64 && bytes.size() == 8) return number_in<double>(bytes);
    }
    throw Malformed("it has a NumPy object that is not a floating-point number");
  }

  /// The only state that is set is that of a type, with the byte order second.
  void check_byte_order(const Value& state) const {
    as<Numpy>(top());
    const std::vector<Value>& items = as<List*>(state)->items;
    if (items.size() < 2 || *as<Text>(items[1]).text != "<") {
      throw Malformed("it is not little-endian");
    }
  }

  RegionReader reader_;
  std::vector<Value> stack_;
  std::vector<std::size_t> marks_;
  std::vector<Value> memo_;
  std::deque<std::string> texts_;
  std::deque<List> lists_;
  std::deque<Dict> dicts_;
  Value root_;
};

}  // namespace uniquant::detail
