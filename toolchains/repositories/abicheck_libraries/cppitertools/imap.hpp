// Stands in for cppitertools' imap, over one container. It is eager, where theirs is lazy.
#pragma once

#include <iterator>
#include <type_traits>
#include <vector>

namespace iter {

template <typename Function, typename Container>
auto imap(Function function, Container&& container) {
  std::vector<std::decay_t<decltype(function(*std::begin(container)))>> results;
  for (auto&& item : container) results.push_back(function(item));
  return results;
}

}  // namespace iter
