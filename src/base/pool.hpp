#pragma once

#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

// A thread-safe pool of reusable objects, such as compiler processes.
namespace warpfold {

// Lends each object to one thread at a time. It makes them on demand, up to `size`; after that, a
// caller waits for one to be returned.
template <typename T>
class Pool {
 public:
  Pool(int size, std::function<std::unique_ptr<T>()> make) : free_(size), make_(std::move(make)) {}

  template <typename Use>
  auto with_one(const Use& use) {
    const Loan loan(*this);
    return use(*loan.item);
  }

 private:
  struct Loan {
    explicit Loan(Pool& from) : pool(from) {
      std::unique_lock lock(pool.mutex_);
      pool.returned_.wait(lock, [&] { return pool.free_ > 0; });
      if (pool.idle_.empty()) pool.idle_.push_back(pool.make_());
      item = std::move(pool.idle_.back());
      pool.idle_.pop_back();
      --pool.free_;
    }
    ~Loan() {
      const std::scoped_lock lock(pool.mutex_);
      pool.idle_.push_back(std::move(item));
      ++pool.free_;
      pool.returned_.notify_one();
    }

    Pool& pool;
    std::unique_ptr<T> item;
  };

  int free_;
  std::function<std::unique_ptr<T>()> make_;
  std::mutex mutex_;
  std::condition_variable returned_;
  std::vector<std::unique_ptr<T>> idle_;
};

}  // namespace warpfold
