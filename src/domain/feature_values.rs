//! The values of the features that a policy uses.

use std::collections::BTreeMap;
use std::sync::Arc;

use compact_str::CompactString;
use indexmap::IndexSet;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

pub type FeatureNames = Arc<IndexSet<CompactString, foldhash::fast::RandomState>>;

/// A map from feature names to values. The many payments of a backtest share one list of names.
#[derive(Debug, Clone, PartialEq)]
pub struct FeatureValues<T = Option<f64>> {
    names: Option<FeatureNames>,
    values: Vec<T>,
}

impl<T> Default for FeatureValues<T> {
    fn default() -> Self {
        Self { names: None, values: Vec::new() }
    }
}

impl<T> FeatureValues<T> {
    /// `names` must be sorted, and as long as `values`.
    pub fn new(names: &FeatureNames, values: Vec<T>) -> Self {
        Self { names: (!values.is_empty()).then(|| Arc::clone(names)), values }
    }

    pub fn is_empty(&self) -> bool {
        self.values.is_empty()
    }

    pub fn get(&self, name: &str) -> Option<&T> {
        self.values.get(self.names.as_ref()?.get_index_of(name)?)
    }

    pub fn map_values<U>(&self, map_value: impl Fn(&T) -> U) -> FeatureValues<U> {
        FeatureValues { names: self.names.clone(), values: self.values.iter().map(map_value).collect() }
    }
}

impl<T> FromIterator<(CompactString, T)> for FeatureValues<T> {
    fn from_iter<I: IntoIterator<Item = (CompactString, T)>>(entries: I) -> Self {
        let (names, values) = BTreeMap::from_iter(entries).into_iter().unzip();
        Self::new(&Arc::new(names), values)
    }
}

impl Serialize for FeatureValues {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.names.iter().flat_map(|names| names.iter()).zip(&self.values))
    }
}

impl<'de> Deserialize<'de> for FeatureValues {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        BTreeMap::deserialize(deserializer).map(Self::from_iter)
    }
}
