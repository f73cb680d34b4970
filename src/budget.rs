//! Divides the memory limit among the buffers. Counting, merging and querying never overlap,
//! so each may use all of the working memory.

use bytesize::ByteSize;

const MB: usize = 1_000_000;
const SMALLEST: usize = 32 * MB;
/// The program's own pages, stacks and the page cache of redb.
const FIXED: usize = 18 * MB;
/// What a reduce thread needs beside its batch: the combining table, chunks and pages in flight.
const THREAD_FIXED: usize = 5 * MB / 2;
/// A long line can be in the queue, in the chunk being read, in a key and in the combining table.
const LINE_COPIES: usize = 4;
/// The limit must hold so many of the longest lines.
const LINES_IN_MEMORY: u64 = 24;
/// redb's cache keeps a page in each of its stripes, however small it is set.
const STORE_CACHE: usize = 5 * MB;
/// A followed file's record, its names, and its share of a checkpoint.
const FOLLOWED_FILE: usize = 3500;
const SMALLEST_BATCH: usize = 5 * MB / 2;
/// A survey's batches are ample at one byte for so many bytes of lines, and at no less than this.
const LINE_BYTES_PER_BYTE: u64 = 5;
const SMALLEST_AMPLE_BATCH: usize = 16 * MB;

/// Makes freed batches leave the process. Left alone, glibc raises its threshold for mapping to
/// the size of the largest block freed, and then keeps such blocks resident in each thread's arena.
pub fn return_freed_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: mallopt only sets two numbers of the allocator, under its lock.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 512 << 10);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 2 << 20);
    }
}

/// Gives back the small blocks that ended threads left free, before the next stage takes its memory.
pub fn release_small_blocks() {
    #[cfg(target_env = "gnu")]
    // SAFETY: malloc_trim touches only free memory, under the allocator's locks.
    unsafe {
        libc::malloc_trim(0);
    }
}

/// Unmaps the program's own code and constants, which come back from the page cache as they are
/// used. Starting up touches some 5 MB of them that counting never needs.
fn release_code_pages() {
    const LARGEST_PAGE: usize = 64 << 10;
    unsafe extern "C" {
        static __executable_start: u8;
        static etext: u8;
    }
    let start = &raw const __executable_start;
    let len = (&raw const etext).addr() - start.addr();
    // SAFETY: the linker puts only read-only pages of the executable between these two symbols, and
    // they are read again unchanged. The last page may be shared with data, so it is left out.
    unsafe {
        let whole_pages = len - len % LARGEST_PAGE;
        libc::madvise(start.cast_mut().cast(), whole_pages, libc::MADV_DONTNEED);
    }
}

#[derive(Debug, thiserror::Error)]
pub enum BudgetError {
    #[error("a memory limit of {0} is too small: the least is 32MB")]
    TooSmall(String),
    #[error(
        "a line limit of {max_line} needs a memory limit of at least {memory}: raise --memory or lower --max-line"
    )]
    LineTooLong { max_line: String, memory: String },
    #[error("the line limit must be between 1 byte and 256MiB")]
    LineLimitOutOfRange,
}

/// What a job may use. Each `beside` method gives what is left once something else has its share.
#[derive(Clone, Copy, Debug)]
pub struct Budget {
    /// The threads that the limit can feed; at least one.
    pub threads: usize,
    pub max_line: usize,
    /// What is left for batches, scans and sorting.
    pub working: usize,
    /// A batch of this size may be written before it is full.
    pub ample_batch: Option<usize>,
}

impl Budget {
    pub fn new(memory: u64, threads: usize, max_line: u64) -> Result<Budget, BudgetError> {
        let show = |bytes: u64| ByteSize(bytes).display().si().to_string();
        if memory < SMALLEST as u64 {
            return Err(BudgetError::TooSmall(show(memory)));
        }
        if !(1..=256 << 20).contains(&max_line) {
            return Err(BudgetError::LineLimitOutOfRange);
        }
        if max_line > memory / LINES_IN_MEMORY {
            return Err(BudgetError::LineTooLong {
                max_line: show(max_line),
                memory: show(max_line * LINES_IN_MEMORY),
            });
        }
        let memory = usize::try_from(memory).unwrap_or(usize::MAX);
        let max_line = max_line as usize;
        // The tenth is for what cannot be sized: decompressors and allocator slack.
        let working = memory - memory / 10 - FIXED;
        Ok(Budget {
            threads,
            max_line,
            working,
            ample_batch: None,
        }
        .within_threads())
    }

    /// To be called before any thread starts. glibc gives threads heaps of their own, each of which
    /// keeps what was freed in it, and a small limit cannot spare those 4 MB.
    pub fn fit_allocator(&self) {
        #[cfg(target_env = "gnu")]
        if self.is_tight() {
            // SAFETY: mallopt only sets a number of the allocator, under its lock.
            unsafe { libc::mallopt(libc::M_ARENA_MAX, 1) };
        }
    }

    pub fn is_tight(&self) -> bool {
        self.working < FIXED
    }

    /// To be called before a stage that takes all of the working memory. A small limit has no
    /// slack for a long record or a decoder's window otherwise.
    pub fn make_room(&self) {
        if self.is_tight() {
            release_code_pages();
        }
    }

    /// The bytes that one reduce thread may gather before it writes a run.
    pub fn batch(&self) -> usize {
        let copies = LINE_COPIES * self.max_line;
        // As many again are with the thread that reads. A small limit pays for those by `make_room`.
        let shared = if self.is_tight() {
            0
        } else {
            copies / self.threads
        };
        let overhead = THREAD_FIXED + copies + shared;
        self.per_thread()
            .saturating_sub(overhead)
            .clamp(self.working.min(SMALLEST_BATCH) / 2, 1 << 30)
    }

    /// For a survey of so many bytes of lines. A few small batches take no longer than one large, whose memory the
    /// kernel would first have to provide.
    pub fn for_lines(&self, bytes: u64) -> Budget {
        let share = (bytes / LINE_BYTES_PER_BYTE / self.threads as u64) as usize;
        Budget {
            ample_batch: Some(share.max(SMALLEST_AMPLE_BATCH)),
            ..*self
        }
    }

    pub fn per_thread(&self) -> usize {
        self.working / self.threads
    }

    /// The budget of a job that gets `parts` in `whole` of the memory, beside another.
    pub fn scaled(&self, parts: usize, whole: usize) -> Budget {
        Budget {
            working: self.working / whole * parts,
            ..*self
        }
        .within_threads()
    }

    /// What is left with a second store open, which brings a page cache of its own.
    pub fn beside_second_store(&self) -> Budget {
        self.beside(STORE_CACHE)
    }

    /// What is left while this many files are followed.
    pub fn beside_files(&self, files: usize) -> Budget {
        self.beside(files * FOLLOWED_FILE)
    }

    /// With more followed files than this, the limit cannot be kept.
    pub fn most_files(&self) -> usize {
        self.working / 2 / FOLLOWED_FILE
    }

    /// With patterns larger than this in one thread, the limit cannot be kept.
    pub fn most_pattern_bytes(&self) -> usize {
        self.working / 2
    }

    /// What is left beside compiled patterns, and the caches that each thread keeps for its keys.
    pub fn beside_patterns(&self, shared: usize, per_thread: usize) -> Budget {
        let fed = self.most_pattern_bytes().saturating_sub(shared) / per_thread.max(1);
        let threads = if per_thread == 0 {
            self.threads
        } else {
            self.threads.min(fed).max(1)
        };
        Budget { threads, ..*self }.beside(shared + threads * per_thread)
    }

    /// What is left beside the list of a one-off count's inputs, or the limit that it would take.
    pub fn beside_inputs(&self, bytes: usize) -> Result<Budget, ByteSize> {
        match bytes <= self.working / 2 {
            true => Ok(self.beside(bytes)),
            false => Err(ByteSize(
                ((2 * bytes + FIXED) / 9 * 10).next_multiple_of(10 * MB) as u64,
            )),
        }
    }

    /// How many streams of `bytes` each can be read at once, and what that leaves.
    pub fn beside_streams(&self, streams: usize, bytes: usize) -> (usize, Budget) {
        let each = bytes + self.max_line;
        let open = (streams.min(self.threads)).clamp(1, 1 + self.working / 4 / each);
        (open, self.beside((open - 1) * each).beside_decoder(bytes))
    }

    /// What is left beside the largest decoder, which at a small limit outgrows what is kept back.
    pub fn beside_decoder(&self, bytes: usize) -> Budget {
        self.beside(bytes.saturating_sub((self.working + FIXED) / 9))
    }

    /// Nothing gets more than half.
    pub fn beside(&self, bytes: usize) -> Budget {
        Budget {
            working: self.working - bytes.min(self.working / 2),
            ..*self
        }
        .within_threads()
    }

    /// Leaves only as many threads as each get a batch.
    fn within_threads(self) -> Budget {
        let most = self.working / (THREAD_FIXED + LINE_COPIES * self.max_line + SMALLEST_BATCH);
        Budget {
            threads: self.threads.min(most).max(1),
            ..self
        }
    }
}
