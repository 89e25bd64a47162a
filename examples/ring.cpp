// A bounded queue, with nothing planted in it.
#include <array>
#include <cstddef>
#include <optional>

namespace demo {

template <typename T, std::size_t N>
class Ring {
 public:
  bool empty() const { return size_ == 0; }

  bool push(const T& value) {
    if (size_ == N) return false;
    items_[(first_ + size_++) % N] = value;
    return true;
  }

  std::optional<T> pop() {
    if (empty()) return std::nullopt;
    T value = items_[first_];
    first_ = (first_ + 1) % N;
    --size_;
    return value;
  }

 private:
  std::array<T, N> items_{};
  std::size_t first_ = 0, size_ = 0;
};

}  // namespace demo
