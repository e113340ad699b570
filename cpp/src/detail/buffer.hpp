#pragma once
#include <sys/mman.h>

#include <cstdint>
#include <new>
#include <vector>

namespace sparselens::detail {

/// Aligns to a cache line and, unless given a value, leaves new elements unset.
template <class T> struct BufferAllocator {
  using value_type = T;
  BufferAllocator() = default;
  template <class U> BufferAllocator(const BufferAllocator<U>&) {}

  T* allocate(std::size_t n) {
    void* memory = ::operator new(n * sizeof(T), std::align_val_t{64});
#ifdef MADV_HUGEPAGE
    // Large pages spare most page faults, and most misses of the address cache.
    if (n * sizeof(T) >= 4 << 20) {
      const std::uintptr_t start = reinterpret_cast<std::uintptr_t>(memory) & ~std::uintptr_t{4095};
      madvise(reinterpret_cast<void*>(start), n * sizeof(T), MADV_HUGEPAGE);
    }
#endif
    return static_cast<T*>(memory);
  }
  void deallocate(T* p, std::size_t) { ::operator delete(p, std::align_val_t{64}); }

  template <class U> void construct(U*) {}
  template <class U, class V> void construct(U* p, const V& value) { *p = value; }
  bool operator==(const BufferAllocator&) const = default;
};

template <class T> using Buffer = std::vector<T, BufferAllocator<T>>;

}  // namespace sparselens::detail
