//! Holds the table to a plain map.

use std::{
    collections::BTreeMap,
    hash::{Hash, Hasher},
};

use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

use super::*;

/// Four keys share each hash.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Colliding(u16);

impl Hash for Colliding {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.0 / 4).hash(state);
    }
}

/// Its result depends on the order of the values.
fn digest(value: &mut u32, other: u32) {
    *value = (*value * 31 + other) % 1009;
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 12, ..Default::default() })]

    #[test]
    fn behaves_as_a_plain_map(steps in vec((0..1000u32, 0..40_000u16), 0..2000), keys in 1..40_000u16) {
        let (mut table, mut map) = (Table::default(), BTreeMap::new());
        for (step, key) in steps {
            let key = Colliding(key % keys);
            let block = || Vec::from_iter((0..step).map(|n| (Colliding((key.0 + n as u16 % 800) % keys), n)));
            match step {
                0 => {
                    let drained: BTreeMap<_, _> = table.drain().collect();
                    prop_assert_eq!(drained, std::mem::take(&mut map));
                }
                1 => {
                    table.retain(|_, sum| *sum % 2 == 0);
                    map.retain(|_, sum| *sum % 2 == 0);
                }
                2 => table = Vec::from_iter(table.drain()).into(),
                3..100 => prop_assert_eq!(table.get(&key), map.get(&key)),
                880..900 => {
                    let mut found = Vec::new();
                    table.find_each(&block(), |(key, _)| key, |&(_, n), &mut value| found.push((n, value)));
                    let expected = block().into_iter().filter_map(|(key, n)| Some((n, *map.get(&key)?)));
                    prop_assert_eq!(found, Vec::from_iter(expected));
                }
                900.. => {
                    table.merge(block(), &[], step % 2 == 0, |n| n, digest);
                    // Rows that own something take another way.
                    let boxed = |(key, n)| (key, Box::new(n));
                    let mut owning = Table::from(Vec::from_iter(table.drain().map(boxed)));
                    let rows = Vec::from_iter(block().into_iter().map(boxed));
                    owning.merge(rows, &[], step % 2 == 0, |n| n, |value, n| digest(value, *n));
                    table = Vec::from_iter(owning.drain().map(|(key, n)| (key, *n))).into();
                    for &(key, n) in &block().repeat(2) {
                        map.entry(key).and_modify(|value| digest(value, n)).or_insert(n);
                    }
                }
                _ => {
                    let mut guess = [Guess::default()];
                    Table::guess_across([(&table, &key)].into_iter(), &mut guess);
                    let found = table.find_or_add(guess[0], &key, || 0);
                    prop_assert_eq!(found.is_ok(), map.contains_key(&key));
                    let position = table.merge_one(key, step, |sum, n| *sum += n);
                    *map.entry(key).or_default() += step;
                    prop_assert_eq!(found.unwrap_or_else(|new| new), position);
                    prop_assert_eq!(table.entries()[position], (key, map[&key]));
                }
            }
            prop_assert_eq!(table.len(), map.len());
        }
        prop_assert_eq!(table.drain().collect::<BTreeMap<_, _>>(), map);
    }

    #[test]
    fn numbers_keys_in_the_order_that_they_first_come(blocks in vec(vec(0..60_000u16, 0..3000), 0..24)) {
        let (mut table, mut map, mut numbers) = (Table::default(), BTreeMap::new(), Vec::new());
        for block in blocks {
            let keys = Vec::from_iter(block.into_iter().map(Colliding));
            table.number(&keys, |key| key, &mut numbers);
            let number = |&key| {
                let next = map.len() as u32;
                *map.entry(key).or_insert(next)
            };
            prop_assert_eq!(&numbers, &Vec::from_iter(keys.iter().map(number)));
        }
    }
}
