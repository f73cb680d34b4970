//! Salted MD5, of one key or of many at once.
//!
//! Every hash starts from a store's own random block. The keys of a [`KeyBatch`] are hashed side by
//! side in vector lanes.

mod keys;
mod lanes;

use md5::{Digest, Md5};

pub use keys::KeyBatch;

/// A key's salted MD5, read as a little-endian number.
pub type Hash = u128;

/// One MD5 block that precedes every key, so that public collisions do not apply.
pub type Salt = [u8; 64];

const INITIAL_STATE: [u32; 4] = [0x6745_2301, 0xefcd_ab89, 0x98ba_dcfe, 0x1032_5476];

#[derive(Clone)]
pub struct Hasher {
    salted: Md5,
    /// The same state as `salted`, in the form that the lanes start from.
    state: [u32; 4],
}

impl Hasher {
    pub fn new(salt: &Salt) -> Hasher {
        let mut state = INITIAL_STATE;
        md5::block_api::compress(&mut state, &[*salt]);
        Hasher {
            salted: Md5::new_with_prefix(salt),
            state,
        }
    }

    pub fn hash(&self, key: &[u8]) -> Hash {
        Hash::from_le_bytes(self.salted.clone().chain_update(key).finalize().into())
    }

    /// Replaces `hashes` with the hash of each key, in order.
    pub fn hash_all(&self, keys: &KeyBatch, hashes: &mut Vec<Hash>) {
        let level = fearless_simd::Level::new();
        hashes.clear();
        if level.is_fallback() {
            hashes.extend((0..keys.len()).map(|index| self.hash(keys.get(index))));
        } else {
            hashes.resize(keys.len(), 0);
            lanes::hash_all(level, self.state, keys, hashes);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use fearless_simd::Level;

    #[test]
    fn lanes_agree_with_the_md5_crate_at_every_length_and_level() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut keys = KeyBatch::default();
        for round in 0..40 {
            let hasher = Hasher::new(&std::array::from_fn(|_| rng.u8(..)));
            let lengths: Vec<usize> = match round {
                0 => (0..200).collect(),
                1 => vec![40_000, 3, 20_000],
                2 => (0..5000).map(|_| rng.usize(..100)).collect(),
                _ => (0..rng.usize(..70))
                    .map(|_| rng.usize(..round * 20))
                    .collect(),
            };
            keys.clear();
            let mut expected = Vec::new();
            for length in lengths {
                let key: Vec<u8> = (0..length).map(|_| rng.u8(..)).collect();
                expected.push(hasher.hash(&key));
                keys.push(&key);
            }
            for level in [Level::baseline(), Level::new()] {
                let mut hashes = vec![0; keys.len()];
                lanes::hash_all(level, hasher.state, &keys, &mut hashes);
                assert_eq!(hashes, expected, "round {round}, {level:?}");
            }
        }
    }

    #[test]
    fn a_public_collision_does_not_survive_the_salt() {
        let a = b"TEXTCOLLBYfGiJUETHQ4hAcKSMd5zYpgqf1YRDhkmxHkhPWptrkoyz28wnI9V0aHeAuaKnak";
        let b = b"TEXTCOLLBYfGiJUETHQ4hEcKSMd5zYpgqf1YRDhkmxHkhPWptrkoyz28wnI9V0aHeAuaKnak";
        assert_eq!(Md5::digest(a), Md5::digest(b));
        let hasher = Hasher::new(&[7; 64]);
        assert_ne!(hasher.hash(a), hasher.hash(b));
    }
}
