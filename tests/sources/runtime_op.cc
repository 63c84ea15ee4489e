// Scale, by a factor that is right only if exceptions, streams and casts all work.
#include <ostream>
#include <stdexcept>
#include <string>

#include "absl/log/log.h"
#include "absl/status/status.h"

namespace {
struct Shown {};
std::ostream& operator<<(std::ostream& stream, Shown) { return stream << 1.5; }

[[gnu::noinline]] void Throw(std::string text) { throw std::runtime_error(text + std::string(50, 'x')); }
[[gnu::noinline]] int Parse(std::string text) { return std::stoi(text + std::string(50, ' ')); }

int One() {
  int caught = 0;
#ifdef NO_HANDLER
  caught = 2 * Parse("1");
#else
  try {
    Throw("own");
  } catch (const std::exception&) {
    caught++;
  }
  try {
    Parse("the library's");
  } catch (const std::invalid_argument&) {
    caught++;
  }
#endif
#ifdef LOGS
  LOG(WARNING) << Shown{};
#endif
  return caught == 2 && absl::InternalError("a").ToString().find("INTERNAL") == 0;
}
}  // namespace
