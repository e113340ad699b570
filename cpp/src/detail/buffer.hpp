#pragma once
#include <sys/mman.h>

#include <cstdint>
#include <new>
#include <vector>

namespace sparselens::detail {

/// Large pages spare most page faults, and most misses of the address cache.
inline void prefer_large_pages([[maybe_unused]] void* memory, [[maybe_unused]] std::size_t bytes) {
#ifdef MADV_HUGEPAGE
  const std::uintptr_t start = reinterpret_cast<std::uintptr_t>(memory) & ~std::uintptr_t{4095};
  if (bytes >= 4 << 20) madvise(reinterpret_cast<void*>(start), bytes, MADV_HUGEPAGE);
#endif
}

/// Aligns to a cache line and, unless given a value, leaves new elements unset.
template <class T> struct BufferAllocator {
  using value_type = T;
  BufferAllocator() = default;
  template <class U> BufferAllocator(const BufferAllocator<U>&) {}

  T* allocate(std::size_t n) {
    void* memory = ::operator new(n * sizeof(T), std::align_val_t{64});
    prefer_large_pages(memory, n * sizeof(T));
    return static_cast<T*>(memory);
  }
  void deallocate(T* p, std::size_t) { ::operator delete(p, std::align_val_t{64}); }

  template <class U> void construct(U*) {}
  template <class U, class V> void construct(U* p, const V& value) { *p = value; }
  bool operator==(const BufferAllocator&) const = default;
};

template <class T> using Buffer = std::vector<T, BufferAllocator<T>>;

}  // namespace sparselens::detail
