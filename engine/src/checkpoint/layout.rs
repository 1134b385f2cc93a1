//! What a type's encoding depends on, without the names of any Rust types.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{
    codec,
    probe::{self, TypeNode},
};
use crate::limits::MAX_LAYOUT_PARTS;

/// The path and description of each part of some types, every whole before its parts.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Layout(Vec<(String, String)>);

/// The two things that the walk does with a type, so that the walk itself is not generic.
struct ErasedType {
    describe: fn(&[usize]) -> Option<TypeNode>,
    /// Whether a value with this part is written in a way that cannot be read.
    fails_round_trip: fn(&[usize]) -> bool,
}

impl Layout {
    /// The layout of a stage's keys, states and records.
    pub fn of_stage<K, S, T>() -> Result<Self, String>
    where
        K: Serialize + DeserializeOwned,
        S: Serialize + DeserializeOwned,
        T: Serialize + DeserializeOwned,
    {
        Self::default().with::<K>("key")?.with::<S>("state")?.with::<T>("record")
    }

    /// Adds the parts of `T` under the path `root`, or says why `T` could not be read back.
    pub fn with<T: Serialize + DeserializeOwned>(self, root: &str) -> Result<Self, String> {
        let fails_round_trip = |route: &[usize]| {
            let bytes = probe::sample::<T>(route).and_then(|value| codec::encode(&value).ok());
            bytes.is_some_and(|bytes| codec::decode::<T>(&bytes).is_err())
        };
        self.walk(root, &ErasedType { describe: probe::describe::<T>, fails_round_trip })
    }

    fn walk(mut self, root: &str, erased: &ErasedType) -> Result<Self, String> {
        let mut routes = VecDeque::from([(Vec::new(), root.to_owned())]);
        while let Some((route, path)) = routes.pop_front() {
            let (description, parts) = match (erased.describe)(&route) {
                Some(TypeNode::Known(description, parts)) => (description, parts),
                Some(TypeNode::Any) => {
                    return Err(format!(
                        "`{path}` can be read only from a format that describes itself, as with \
                         serde's `flatten`, `tag` and `untagged`, or `serde_json::Value`"
                    ));
                }
                None => {
                    return Err(format!(
                        "the layout of `{path}` is hidden behind a value that accepts no sample; \
                         put the two in a struct with named fields"
                    ));
                }
            };
            if (erased.fails_round_trip)(&route) {
                return Err(format!(
                    "`{path}` is not read as it is written, as with serde's `skip_serializing_if`"
                ));
            }
            let step = |(index, part)| ([&route[..], &[index]].concat(), format!("{path}{part}"));
            routes.extend(parts.into_iter().enumerate().map(step));
            self.0.push((path, description));
            if (self.0.len() + routes.len()) as u64 > MAX_LAYOUT_PARTS {
                return Err(format!("`{root}` has more than {MAX_LAYOUT_PARTS} parts"));
            }
        }
        Ok(self)
    }

    /// Names the outermost way in which `now` differs.
    pub fn check(&self, now: &Self) -> Result<(), String> {
        match self.0.iter().zip(&now.0).find(|(was, is)| was != is) {
            Some(((path, was), (_, is))) => Err(format!("`{path}` was {was}, and is now {is}")),
            None if self != now => Err("it was another kind of operator".into()),
            None => Ok(()),
        }
    }
}
