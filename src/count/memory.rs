//! Makes a batch's large buffers quick to use.

/// An empty vector of `bytes` capacity. A batch is filled once and then read in hundreds of places
/// at a time, so with small pages its time goes to page faults and address translation.
pub fn in_huge_pages<T>(bytes: usize) -> Vec<T> {
    const HUGE_PAGE: usize = 2 << 20;
    let mut vector = Vec::<T>::with_capacity(bytes / size_of::<T>());
    // A small batch could not spare the unused part of a huge page.
    if bytes >= 16 * HUGE_PAGE {
        let start = vector.as_mut_ptr().cast::<libc::c_void>();
        let aligned = start.map_addr(|address| address.next_multiple_of(HUGE_PAGE));
        let len = (bytes / HUGE_PAGE - 2) * HUGE_PAGE;
        // SAFETY: the range lies within the allocation, and this advice leaves its content as it is.
        unsafe { libc::madvise(aligned, len, libc::MADV_HUGEPAGE) };
    }
    vector
}

/// Asks for the cache line of `item`, without waiting for it.
#[inline(always)]
pub fn prefetch<T>(item: &T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has SSE, and a prefetch changes nothing that a program can see.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(std::ptr::from_ref(item).cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = item;
}
