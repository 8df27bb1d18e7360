#pragma once

#include <atomic>
#include <concepts>
#include <memory>
#include <ranges>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "uniquant/io/mapping.hpp"
#include "uniquant/model/stored_model.hpp"

namespace uniquant {

/// The rows of a table in a .uniq file, which is mapped. A look-up decodes only its rows, and
/// checks a chunk's checksum the first time. Threads may share it.
class Embedding {
 public:
  /// From a layer or a tensor. Rows are the indices of its first axis.
  Embedding(const Model& model, std::string_view name)
      : table_(std::make_shared<Table>(model, *model.layer(name).matrix)) {}

  // Without moves, which would leave an unusable table behind.
  Embedding(const Embedding&) = default;
  Embedding& operator=(const Embedding&) = default;
  ~Embedding() = default;

  [[nodiscard]] Eigen::Index rows() const noexcept {
    return static_cast<Eigen::Index>(table_->rows);
  }
  [[nodiscard]] Eigen::Index width() const noexcept {
    return static_cast<Eigen::Index>(table_->width);
  }

  [[nodiscard]] Eigen::VectorXf lookup(std::integral auto row) const {
    Eigen::VectorXf values(width());
    lookup_into(std::span(&row, 1), values);
    return values;
  }

  /// A column for each, as `Linear` takes them.
  template <std::ranges::sized_range Rows>
  [[nodiscard]] Eigen::MatrixXf lookup(const Rows& wanted) const {
    Eigen::MatrixXf values(width(), std::ranges::ssize(wanted));
    lookup_into(wanted, values);
    return values;
  }

  /// The same into a column-major matrix or block, or into a range, one row after another.
  template <std::ranges::sized_range Rows, Tensor Output>
    requires std::integral<std::ranges::range_value_t<Rows>>
  void lookup_into(const Rows& wanted, Output&& output) const {
    const Shape shape{table_->width, std::ranges::size(wanted)};
    detail::TraitsOf<Output>::write(
        output, shape, Order::ColMajor, [&](const MutableTensorView& view) {
          const detail::Sink sink = detail::elements_of(view);
          for (std::size_t column = 0; const auto row : wanted) {
            if (std::cmp_less(+row, 0) || std::cmp_greater_equal(+row, table_->rows)) {
              throw OptionError("the tensor ", detail::quote(table_->tensor.info.label()), " has ",
                                table_->rows, " rows, and so no row ", +row);
            }
            table_->decode(static_cast<std::size_t>(row), sink.type,
                           sink.address(column++ * table_->width));
          }
        });
  }

 private:
  struct Table {
    Table(Model opened, const detail::StoredTensor& stored)
        : model(std::move(opened)),
          tensor(stored),
          mapping(container().payload()),
          is_checked(tensor.chunks.size()) {
      const TensorInfo& info = tensor.info;
      detail::check_is_matrix(info);
      if (info.channel_axes && info.channel_axes->first != 0) {
        throw OptionError("the tensor ", detail::quote(info.label()),
                          " is a kernel, not a table of rows");
      }
      rows = info.shape[0];
      width = info.count({1, info.shape.size()});
    }

    [[nodiscard]] const detail::Container& container() const { return model.state_->container; }

    void decode(std::size_t row, ScalarType type, std::uint8_t* to) {
      if (width == 0) return;
      const detail::Run wanted{row * width, width};
      for (const detail::Chunk& chunk : tensor.chunks_of(wanted)) {
        const detail::ByteSpan bytes = mapping.bytes().subspan(chunk.offset, chunk.size);
        std::atomic<bool>& checked =
            is_checked[static_cast<std::size_t>(&chunk - tensor.chunks.data())];
        if (!checked) {
          container().check(tensor, chunk, bytes);
          checked = true;
        }
        container().decode_part(tensor, chunk, bytes, wanted, type, {.isa = model.options_.isa},
                                to);
      }
    }

    Model model;
    const detail::StoredTensor& tensor;
    detail::Mapping mapping;
    std::vector<std::atomic<bool>> is_checked;
    std::size_t rows = 0;
    std::size_t width = 0;
  };

  std::shared_ptr<Table> table_;
};

}  // namespace uniquant
