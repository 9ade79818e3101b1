#pragma once

#include <map>
#include <span>

#include "lowering/scan/scan_operation.hpp"
#include "schedule/scan/geometry.hpp"

// Emits a scan among the threads that share a row: by shuffles within a warp, where the target has
// them, and through shared memory beyond that.
namespace warpfold::lowering {

class CrossThreadScan {
 public:
  // One value of each of a row's threads.
  struct Item {
    const ScanOperation* operation = nullptr;
    Expr total;   // The thread's own value, which becomes that of all the threads.
    Expr before;  // Becomes that of the earlier threads. It stays absent if a row has only one.
  };

  CrossThreadScan(const Context& c, const ScanGeometry& geometry);

  Expr thread_in_row;  // Both are i32.
  Expr row_in_block;

  // All of the block's threads must take part. The k-th item must have the same type in each call.
  void scan(std::span<Item> items);

 private:
  void scan_by_shuffles(Item& item, int threads) const;
  void scan_parts(std::span<Item> items, int threads, int parts);

  const Context& c_;
  const ScanGeometry& g_;
  std::map<std::pair<int, std::size_t>, int> arrays_;  // By the threads of a part, and the item.
};

}  // namespace warpfold::lowering
