//! MD5 of many keys at a time, one in each vector lane.
//!
//! MD5 is serial within a message, so the only parallelism is across messages. Keys are grouped by
//! length so that the lanes of a group finish together, and are padded as they are loaded.

use fearless_simd::{Level, dispatch, prelude::*, u8x16, u8x64, u32x4, u32x16};

use super::Hash;
use super::keys::{Extent, KeyBatch};

const LANES: usize = 16;
const BLOCK: usize = 64;
/// So many keys are grouped at once, which stay in cache meanwhile.
const KEYS_AT_ONCE: usize = 2048;

type Block = [u8; BLOCK];
type State<S> = [u32x16<S>; 4];

/// A block of either, from `BLOCK - n` on, pads a block that has `n` bytes of a key: the first
/// keeps those bytes, and the second has the end marker after them.
static KEPT: [u8; 2 * BLOCK + 1] = {
    let mut kept = [0; 2 * BLOCK + 1];
    *kept.first_chunk_mut().unwrap() = [0xff; BLOCK];
    kept
};
static MARKER: [u8; 2 * BLOCK + 1] = {
    let mut marker = [0; 2 * BLOCK + 1];
    marker[BLOCK] = 0x80;
    marker
};

/// floor(|sin(step + 1)| * 2^32), as RFC 1321 defines it.
#[rustfmt::skip]
const SINES: [u32; 64] = [
    0xd76a_a478, 0xe8c7_b756, 0x2420_70db, 0xc1bd_ceee,
    0xf57c_0faf, 0x4787_c62a, 0xa830_4613, 0xfd46_9501,
    0x6980_98d8, 0x8b44_f7af, 0xffff_5bb1, 0x895c_d7be,
    0x6b90_1122, 0xfd98_7193, 0xa679_438e, 0x49b4_0821,
    0xf61e_2562, 0xc040_b340, 0x265e_5a51, 0xe9b6_c7aa,
    0xd62f_105d, 0x0244_1453, 0xd8a1_e681, 0xe7d3_fbc8,
    0x21e1_cde6, 0xc337_07d6, 0xf4d5_0d87, 0x455a_14ed,
    0xa9e3_e905, 0xfcef_a3f8, 0x676f_02d9, 0x8d2a_4c8a,
    0xfffa_3942, 0x8771_f681, 0x6d9d_6122, 0xfde5_380c,
    0xa4be_ea44, 0x4bde_cfa9, 0xf6bb_4b60, 0xbebf_bc70,
    0x289b_7ec6, 0xeaa1_27fa, 0xd4ef_3085, 0x0488_1d05,
    0xd9d4_d039, 0xe6db_99e5, 0x1fa2_7cf8, 0xc4ac_5665,
    0xf429_2244, 0x432a_ff97, 0xab94_23a7, 0xfc93_a039,
    0x655b_59c3, 0x8f0c_cc92, 0xffef_f47d, 0x8584_5dd1,
    0x6fa8_7e4f, 0xfe2c_e6e0, 0xa301_4314, 0x4e08_11a1,
    0xf753_7e82, 0xbd3a_f235, 0x2ad7_d2bb, 0xeb86_d391,
];

pub fn hash_all(level: Level, start: [u32; 4], keys: &KeyBatch, hashes: &mut [Hash]) {
    let parts = keys.extents.chunks(KEYS_AT_ONCE);
    for (extents, hashes) in parts.zip(hashes.chunks_mut(KEYS_AT_ONCE)) {
        let part = Part {
            start,
            text: &keys.text,
            extents,
        };
        let order = by_length(extents);
        dispatch!(level, simd => part.hash(simd, &order, hashes));
    }
}

/// The number of the block that ends with the length, after the key and its end marker.
#[inline(always)]
fn last_block(extent: Extent) -> u32 {
    (extent.len + 8) / BLOCK as u32
}

/// Indices, by ascending number of blocks.
fn by_length(extents: &[Extent]) -> Vec<u32> {
    // Keys of one block go to the front and the others to the back, without a branch.
    let mut order = vec![0; extents.len()];
    let mut front = 0;
    let mut back = extents.len();
    let mut furthest = 0;
    for (&extent, index) in extents.iter().zip(0..) {
        order[front] = index;
        order[back - 1] = index;
        front += usize::from(last_block(extent) == 0);
        back -= usize::from(last_block(extent) > 0);
        furthest = last_block(extent).max(furthest);
    }
    if furthest > 1 {
        order[front..].sort_unstable_by_key(|&index| last_block(extents[index as usize]));
    }
    order
}

/// Some keys of a batch.
struct Part<'k> {
    start: [u32; 4],
    text: &'k [u8],
    extents: &'k [Extent],
}

// Everything below is inlined so that it is compiled for the level that `dispatch!` chose.
impl Part<'_> {
    /// Each step waits for the one before, so the processor is kept busy by two registers of lanes.
    #[inline(always)]
    fn hash<S: Simd>(&self, simd: S, order: &[u32], hashes: &mut [Hash]) {
        if has_wide_registers::<S>() {
            for group in order.chunks(2 * LANES) {
                self.hash_group::<S, 2>(simd, group, hashes);
            }
        } else {
            for group in order.chunks(LANES) {
                self.hash_group::<S, 1>(simd, group, hashes);
            }
        }
    }

    #[inline(always)]
    fn hash_group<S: Simd, const VECTORS: usize>(
        &self,
        simd: S,
        group: &[u32],
        hashes: &mut [Hash],
    ) {
        let mut starts = [[0; LANES]; VECTORS];
        let mut lens = [[0; LANES]; VECTORS];
        for lane in 0..VECTORS * LANES {
            // Spare lanes repeat the group's last key.
            let extent = self.extents[group[lane.min(group.len() - 1)] as usize];
            starts.as_flattened_mut()[lane] = extent.start;
            lens.as_flattened_mut()[lane] = extent.len;
        }
        let zero = u32x16::splat(simd, 0);
        let mut states = [[zero; 4]; VECTORS];
        for state in &mut states {
            for (word, start) in state.iter_mut().zip(self.start) {
                *word += start;
            }
        }
        let mut finished = states;
        for block in 0..=last_block(self.extents[group[group.len() - 1] as usize]) {
            let mut words = [[zero; 16]; VECTORS];
            let mut is_last = [zero.simd_eq(0); VECTORS];
            for vector in 0..VECTORS {
                let mut rows = [[0; BLOCK]; LANES];
                for lane in 0..LANES {
                    rows[lane] = self.padded(simd, starts[vector][lane], lens[vector][lane], block);
                }
                let words = &mut words[vector];
                *words = transpose(simd, &rows);
                let lens = u32x16::from_slice(simd, &lens[vector]);
                let with_salt = lens + BLOCK as u32;
                is_last[vector] = ((lens + 8) >> 6).simd_eq(block);
                words[14] = is_last[vector].select(with_salt << 3, words[14]);
                words[15] = is_last[vector].select(with_salt >> 29, words[15]);
            }
            compress(&mut states, &words);
            for vector in 0..VECTORS {
                for word in 0..4 {
                    finished[vector][word] =
                        is_last[vector].select(states[vector][word], finished[vector][word]);
                }
            }
        }
        for (state, group) in finished.iter().zip(group.chunks(LANES)) {
            let [a, b, c, d] = [*state[0], *state[1], *state[2], *state[3]];
            for (lane, &index) in group.iter().enumerate() {
                let low = u64::from(a[lane]) | u64::from(b[lane]) << 32;
                let high = u64::from(c[lane]) | u64::from(d[lane]) << 32;
                hashes[index as usize] = Hash::from(low) | Hash::from(high) << 64;
            }
        }
    }

    /// One block of a key with its end marker, and zeros after that.
    #[inline(always)]
    fn padded<S: Simd>(&self, simd: S, start: u32, len: u32, block: u32) -> Block {
        let passed = block as usize * BLOCK;
        let bytes = match self
            .text
            .get(start as usize + passed..)
            .and_then(<[u8]>::first_chunk)
        {
            Some(&bytes) => bytes,
            None => at_end(self.text, start as usize + passed),
        };
        let from = (passed + BLOCK).saturating_sub(len as usize).min(BLOCK + 1);
        let kept = u8x64::from_slice(simd, &KEPT[from..][..BLOCK]);
        let marker = u8x64::from_slice(simd, &MARKER[from..][..BLOCK]);
        *(u8x64::from_slice(simd, &bytes) & kept | marker)
    }
}

/// What there is of the block at `start`.
#[cold]
fn at_end(text: &[u8], start: usize) -> Block {
    let rest = text.get(start..).unwrap_or_default();
    let mut block = [0; BLOCK];
    block[..rest.len()].copy_from_slice(rest);
    block
}

/// Whether one register holds a block, or a word of each lane.
#[inline(always)]
fn has_wide_registers<S: Simd>() -> bool {
    size_of::<S::u32s>() == BLOCK
}

/// From one block a lane to one message word a vector. Unless a block fits one register, that is
/// done in squares of four by four: shuffles within 128 bits are cheap on every processor.
#[inline(always)]
fn transpose<S: Simd>(simd: S, rows: &[Block; LANES]) -> [u32x16<S>; 16] {
    let mut words = [u32x16::splat(simd, 0); 16];
    if has_wide_registers::<S>() && cfg!(target_endian = "little") {
        for lane in 0..LANES {
            words[lane] = u8x64::from_slice(simd, &rows[lane]).bitcast();
        }
        for _ in 0..4 {
            let before = words;
            for pair in 0..8 {
                (words[2 * pair], words[2 * pair + 1]) = before[pair].interleave(before[pair + 8]);
            }
        }
        return words;
    }
    for quarter in 0..4 {
        let mut squares = [[u32x4::splat(simd, 0); 4]; 4];
        for (square, rows) in squares.iter_mut().zip(rows.as_chunks::<4>().0) {
            for row in 0..4 {
                square[row] = u8x16::from_slice(simd, &rows[row][16 * quarter..][..16]).bitcast();
            }
            for _ in 0..2 {
                let ((a, b), (c, d)) = (
                    square[0].interleave(square[2]),
                    square[1].interleave(square[3]),
                );
                *square = [a, b, c, d];
            }
        }
        for word in 0..4 {
            let [a, b, c, d] = &squares;
            words[4 * quarter + word] = a[word].combine(b[word]).combine(c[word].combine(d[word]));
        }
    }
    #[cfg(target_endian = "big")]
    let words = words.map(SimdInt::swap_bytes);
    words
}

#[inline(always)]
fn compress<S: Simd, const VECTORS: usize>(
    states: &mut [State<S>; VECTORS],
    words: &[[u32x16<S>; 16]; VECTORS],
) {
    // Hiding the table keeps the optimiser from moving each constant to the end of its sum,
    // where it would lengthen the chain from one step to the next.
    let sines = std::hint::black_box(&SINES);
    let mut mixed = *states;
    macro_rules! steps {
        ($($step:literal)*) => {$({
            const STEP: usize = $step;
            const TURN: u32 =
                [[7, 12, 17, 22], [5, 9, 14, 20], [4, 11, 16, 23], [6, 10, 15, 21]][STEP / 16][STEP % 4];
            const WORD: usize = [STEP, 5 * STEP + 1, 3 * STEP + 5, 7 * STEP][STEP / 16] % 16;
            for vector in 0..VECTORS {
                let [a, b, c, d] = mixed[vector];
                let early = a + words[vector][WORD] + sines[STEP];
                let sum = match STEP / 16 {
                    0 => early + (d ^ (b & (c ^ d))),
                    1 => early + (c & !d) + (b & d),
                    2 => early + (b ^ (c ^ d)),
                    _ => early + (c ^ (b | !d)),
                };
                mixed[vector] = [d, b + ((sum << TURN) | (sum >> (32 - TURN))), b, c];
            }
        })*};
    }
    steps!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31);
    steps!(32 33 34 35 36 37 38 39 40 41 42 43 44 45 46 47 48 49 50 51 52 53 54 55 56 57 58 59 60 61 62 63);
    for vector in 0..VECTORS {
        for word in 0..4 {
            states[vector][word] += mixed[vector][word];
        }
    }
}
