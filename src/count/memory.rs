//! Makes large buffers quick to use, and keeps them within their limit.

/// The resident memory of several buffers that share a limit. What a buffer has once held stays
/// resident after it is emptied, so each counts with its peak.
pub struct Footprint<const BUFFERS: usize> {
    pub limit: usize,
    peak: [usize; BUFFERS],
}

impl<const BUFFERS: usize> Footprint<BUFFERS> {
    pub fn new(limit: usize) -> Self {
        Footprint {
            limit,
            peak: [0; BUFFERS],
        }
    }

    /// Whether the buffers may have so many bytes in use.
    #[inline(always)]
    pub fn allows(&self, usage: [usize; BUFFERS]) -> bool {
        usage.iter().sum::<usize>() <= self.limit
            && self.resident(usage) <= self.limit.max(self.peak.iter().sum())
    }

    #[inline(always)]
    fn resident(&self, usage: [usize; BUFFERS]) -> usize {
        let each = (self.peak.iter().zip(usage)).map(|(&peak, used)| peak.max(used));
        each.sum()
    }

    /// Whether they hold clearly more than the limit.
    pub fn is_exceeded(&self, usage: [usize; BUFFERS]) -> bool {
        self.resident(usage) > self.limit + self.limit / 16
    }

    /// Notes the usage of buffers that are full. True if they are to be freed and not just emptied:
    /// the last addition was large, or the input has changed and the wrong buffer holds the memory.
    pub fn needs_freeing(&mut self, usage: [usize; BUFFERS]) -> bool {
        self.peak = std::array::from_fn(|buffer| self.peak[buffer].max(usage[buffer]));
        self.is_exceeded(usage) || usage.iter().sum::<usize>() < self.resident(usage) / 2
    }
}

/// An empty vector of `bytes` capacity. A batch is filled once and then read in hundreds of places
/// at a time, so with small pages its time goes to page faults and address translation.
pub fn in_huge_pages<T>(bytes: usize) -> Vec<T> {
    const HUGE_PAGE: usize = 2 << 20;
    let mut vector = Vec::<T>::with_capacity(bytes / size_of::<T>());
    // A small batch could not spare the unused part of a huge page.
    if bytes >= 10 * HUGE_PAGE {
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
pub fn prefetch<T>(item: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has SSE, and a prefetch of any address has no visible effect.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(item.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = item;
}
