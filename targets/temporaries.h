// Memory that a plug-in lends to the library that it tests.
#ifndef OPSIEVE_TARGETS_TEMPORARIES_H_
#define OPSIEVE_TARGETS_TEMPORARIES_H_

#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <deque>
#include <new>
#include <utility>

namespace opsieve {

// A buffer for one temporary, which ends at a guard page. On the heap, a kernel that overran it
// would crash some later call instead of its own.
class Fenced {
 public:
  Fenced() = default;
  Fenced(const Fenced&) = delete;
  Fenced& operator=(const Fenced&) = delete;
  ~Fenced() { Release(); }

  void* Take(size_t bytes) {
    bytes = (bytes + 63) / 64 * 64;
    if (start_ == nullptr || bytes > capacity_) {
      Release();
      capacity_ = (2 * bytes / page_ + 1) * page_;
      void* start = mmap(nullptr, capacity_ + page_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
      if (start == MAP_FAILED) throw std::bad_alloc();
      start_ = static_cast<char*>(start);
      if (mprotect(start_, capacity_, PROT_READ | PROT_WRITE) != 0) throw std::bad_alloc();
    }
    // 0xff bytes are a NaN in every float dtype, so an element left unwritten is noticed.
    return std::memset(start_ + capacity_ - bytes, 0xff, bytes);
  }

 private:
  void Release() {
    if (start_ != nullptr) munmap(std::exchange(start_, nullptr), capacity_ + page_);
  }

  size_t page_ = sysconf(_SC_PAGESIZE);
  size_t capacity_ = 0;
  char* start_ = nullptr;
};

class FencedPool {
 public:
  void* Take(size_t bytes) {
    if (in_use_ == buffers_.size()) buffers_.emplace_back();
    return buffers_[in_use_++].Take(bytes);
  }
  // Ends the life of all that was taken.
  void Reuse() { in_use_ = 0; }

 private:
  std::deque<Fenced> buffers_;
  size_t in_use_ = 0;
};

inline FencedPool& Temporaries() {
  static auto* const pool = new FencedPool;
  return *pool;
}

}  // namespace opsieve

#endif  // OPSIEVE_TARGETS_TEMPORARIES_H_
