//! From a hash to the position of an entry, in four bytes a slot.

use crate::{fail, prefetch::prefetch};

const FEWEST_SLOTS: usize = 8;
/// How many slots a guess looks at.
const NEAR: usize = 4;
const EMPTY: u32 = u32::MAX;

pub(super) struct Index {
    /// Linear probing over a power of two. The bits under the mask are an entry's position, and
    /// those above come from its hash. A few more, always empty, let a guess look past the end.
    slots: Vec<u32>,
    mask: u32,
    /// How many entries it is meant for.
    room: usize,
}

impl Default for Index {
    fn default() -> Self {
        Self::with_room(0)
    }
}

/// Few keys should be further from home than a guess looks, and the smaller an index, the sparser
/// it can afford to be.
fn room_in(slots: usize) -> usize {
    match slots {
        ..=0x1000 => slots / 4,
        0x1001..=0x4_0000 => slots * 2 / 5,
        _ => slots / 2,
    }
}

impl Index {
    pub fn with_room(entries: usize) -> Self {
        let mut slots = FEWEST_SLOTS;
        while room_in(slots) < entries {
            slots *= 2;
        }
        let Ok(mask) = u32::try_from(slots - 1) else { fail("over a billion keys in one window") };
        Self { slots: vec![EMPTY; slots + NEAR], mask, room: room_in(slots) }
    }

    #[inline(always)]
    pub fn room(&self) -> usize {
        self.room
    }

    pub fn clear(&mut self) {
        self.slots.fill(EMPTY);
    }

    /// The position under `hash` that `is_it` accepts, or else the free slot where one belongs.
    /// `is_it` is also shown positions that are too large to be an entry's.
    #[inline(always)]
    pub fn find(&self, hash: u32, mut is_it: impl FnMut(usize) -> bool) -> Result<usize, usize> {
        let (mask, mut index) = (self.mask as usize, hash as usize);
        let slots = &self.slots[..=mask];
        loop {
            let slot = slots[index & mask];
            let position = (slot ^ (hash & !self.mask)) as usize;
            if is_it(position) {
                return Ok(position);
            } else if slot == EMPTY {
                return Err(index & mask);
            }
            index += 1;
        }
    }

    /// Fills a free slot that `find` gave.
    #[inline(always)]
    pub fn set(&mut self, slot: usize, hash: u32, position: usize) {
        self.slots[slot] = (hash & !self.mask) | position as u32;
    }

    #[inline(always)]
    pub fn prefetch(&self, hash: u32) {
        prefetch(self.slots.as_ptr().wrapping_add((hash & self.mask) as usize));
    }

    /// The position that `hash` probably names, found without a branch. Where hash bits differ or
    /// a slot is empty, it comes out too large to be an entry's.
    #[inline(always)]
    pub fn guess(&self, hash: u32) -> u32 {
        guess(&self.slots, self.mask, hash)
    }

    /// Whether a position under `hash` could lie further on than a guess looks.
    #[inline(always)]
    pub fn is_crowded(&self, hash: u32) -> bool {
        let home = (hash & self.mask) as usize;
        let full =
            self.slots[home..home + NEAR].iter().fold(true, |full, &slot| full & (slot != EMPTY));
        full | (home + NEAR > self.mask as usize + 1)
    }

    /// Turns each hash into its guess.
    #[inline]
    pub fn guess_each(&self, hashes: &mut [u32]) {
        guess_each(&self.slots, self.mask, hashes);
    }
}

#[inline(always)]
fn guess(slots: &[u32], mask: u32, hash: u32) -> u32 {
    let home = (hash & mask) as usize;
    slots[home..home + NEAR].iter().map(|slot| slot ^ (hash & !mask)).fold(EMPTY, u32::min)
}

// With AVX-512 this would use gathers, which are slower.
#[multiversion::multiversion(targets("x86_64+avx2+bmi1"))]
fn guess_each(slots: &[u32], mask: u32, hashes: &mut [u32]) {
    let slots = &slots[..mask as usize + NEAR];
    hashes.iter_mut().for_each(|hash| *hash = guess(slots, mask, *hash));
}
