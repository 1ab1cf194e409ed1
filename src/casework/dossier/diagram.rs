//! Lays out the flow diagram of a dossier: parties in columns, from left to right in the order of the money.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::records::DossierRecords;
use crate::domain::money::MoneyTotals;
use crate::domain::roles::Role;
use crate::domain::text::truncate_to_width;
use crate::domain::time::Time;
use crate::features::Party;

const MAX_EDGES: usize = 40;
const MAX_COLUMN_INDEX: usize = 6;
pub const NODE_WIDTH: f64 = 132.0;
pub const NODE_HEIGHT: f64 = 38.0;
const COLUMN_GAP: f64 = 112.0;
const ROW_HEIGHT: f64 = 52.0;
const MAX_LABEL_WIDTH: usize = 19;
const MAX_STROKE_WIDTH: f64 = 7.0;

pub struct Node {
    pub x: f64,
    pub y: f64,
    pub class: &'static str,
    pub id: String,
    pub name: String,
}

pub struct Edge {
    pub path: String,
    pub stroke_width: f64,
    pub label: String,
    pub label_x: f64,
    pub label_y: f64,
}

pub struct Diagram {
    pub width: f64,
    pub height: f64,
    pub nodes: Vec<Node>,
    pub edges: Vec<Edge>,
    /// The smaller flows that are not drawn.
    pub omitted_count: usize,
}

struct Pair<'a> {
    from: &'a Party,
    to: &'a Party,
    first_at: Time,
    totals: MoneyTotals,
}

impl Pair<'_> {
    fn get_size(&self) -> i64 {
        self.totals.iter().map(|money| money.amount.units()).max().unwrap_or(0)
    }
}

/// Puts each receiver to the right of its payers, unless it has already paid someone. `pairs` are in time order.
fn assign_columns<'a>(pairs: &[Pair<'a>]) -> Vec<Vec<&'a Party>> {
    let (mut column_indexes, mut payers, mut parties) = (BTreeMap::new(), BTreeSet::new(), Vec::new());
    for Pair { from, to, .. } in pairs {
        parties.extend([*from, *to].into_iter().filter(|party| !column_indexes.contains_key(party)));
        let next_index = (*column_indexes.entry(*from).or_insert(0) + 1).min(MAX_COLUMN_INDEX);
        let index = column_indexes.entry(*to).or_insert(next_index);
        *index = if payers.contains(to) { *index } else { next_index.max(*index) };
        payers.insert(from);
    }
    parties.dedup();
    // Payers of the same party are adjacent, so that fewer edges cross.
    let first_receivers = BTreeMap::from_iter(
        pairs.iter().rev().map(|pair| (pair.from, parties.iter().position(|party| *party == pair.to))),
    );
    let mut columns = vec![Vec::new(); column_indexes.values().max().map_or(0, |index| index + 1)];
    parties.iter().for_each(|party| columns[column_indexes[party]].push(*party));
    columns.iter_mut().take(1).for_each(|column| column.sort_by_key(|party| first_receivers.get(party)));
    columns
}

impl Diagram {
    pub fn new(records: &DossierRecords) -> Self {
        let mut pairs = BTreeMap::new();
        let is_traced = |party| records.trace.accounts.contains_key(party);
        for payment in records
            .payments
            .iter()
            .filter(|payment| !payment.is_void() && is_traced(&payment.from) && is_traced(&payment.to))
        {
            let (from, to) = (&payment.from, &payment.to);
            let build_pair = || Pair { from, to, first_at: payment.at, totals: MoneyTotals::default() };
            pairs.entry((from, to)).or_insert_with(build_pair).totals.add(Some(payment.money));
        }
        let mut pairs = Vec::from_iter(pairs.into_values().filter(|pair| pair.from != pair.to));
        pairs.sort_by_key(|pair| Reverse(pair.get_size()));
        let (omitted_count, max_size) =
            (pairs.len().saturating_sub(MAX_EDGES), pairs.first().map_or(1, |pair| pair.get_size().max(1)));
        pairs.truncate(MAX_EDGES);
        pairs.sort_by_key(|pair| pair.first_at);

        let (columns, roles) = (assign_columns(&pairs), records.list_roles());
        let height = columns.iter().map(Vec::len).max().unwrap_or(0) as f64 * ROW_HEIGHT;
        let mut nodes = BTreeMap::new();
        for (column_index, column) in columns.iter().enumerate() {
            for (row_index, party) in column.iter().enumerate() {
                let role = if let Party::Account(id) = party { roles.get(id).copied() } else { None };
                let name = records.trace.accounts.get(party).and_then(|account| account.name.as_deref());
                let id = party.get_id().unwrap_or("unnamed");
                let node = Node {
                    x: column_index as f64 * (NODE_WIDTH + COLUMN_GAP) + 1.0,
                    y: ((row_index as f64 + 0.5) * height / column.len() as f64 - NODE_HEIGHT / 2.0).round(),
                    class: role.unwrap_or(Role::Other).name(),
                    id: truncate_to_width(id, MAX_LABEL_WIDTH),
                    name: truncate_to_width(
                        name.filter(|name| !name.eq_ignore_ascii_case(id)).unwrap_or_default(),
                        MAX_LABEL_WIDTH,
                    ),
                };
                nodes.insert(*party, node);
            }
        }
        let edges = pairs.iter().map(|pair| build_edge(pair, &pairs, &nodes, max_size)).collect();
        let width = (columns.len() as f64 * (NODE_WIDTH + COLUMN_GAP) - COLUMN_GAP).max(0.0) + 2.0;
        Self { width, height, nodes: nodes.into_values().collect(), edges, omitted_count }
    }
}

fn build_edge(pair: &Pair, pairs: &[Pair], nodes: &BTreeMap<&Party, Node>, max_size: i64) -> Edge {
    let (from, to) = (&nodes[pair.from], &nodes[pair.to]);
    let (start_x, start_y, end_x, end_y) =
        (from.x + NODE_WIDTH, from.y + NODE_HEIGHT / 2.0, to.x - 2.0, to.y + NODE_HEIGHT / 2.0);
    // An edge stays level until the gap before its receiver, and so passes the columns in between.
    let bend_x = if end_x > start_x { end_x - COLUMN_GAP + 2.0 } else { start_x };
    let (first_control_x, second_control_x) = (bend_x + COLUMN_GAP * 0.7, end_x - COLUMN_GAP * 0.4);
    // The label is near the end that fewer edges share.
    let count_edges = |is_same: &dyn Fn(&Pair) -> bool| pairs.iter().filter(|other| is_same(other)).count();
    let sibling_count = count_edges(&|other| other.from == pair.from && nodes[other.to].x == to.x);
    let (label_x, label_y) = match sibling_count > count_edges(&|other| other.to == pair.to) {
        true => (end_x - COLUMN_GAP / 2.0 + 4.0, end_y),
        false if sibling_count > 1 => (bend_x + COLUMN_GAP / 2.0, start_y * 0.7 + end_y * 0.3),
        false if bend_x > start_x + 1.0 => (bend_x - NODE_WIDTH / 2.0, start_y),
        false => (start_x + COLUMN_GAP / 2.0 - 6.0, start_y),
    };
    Edge {
        path: format!(
            "M{start_x} {start_y}H{bend_x}C{first_control_x:.0} {start_y} {second_control_x:.0} {end_y} {end_x} {end_y}"
        ),
        stroke_width: (1.0 + (MAX_STROKE_WIDTH - 1.0) * pair.get_size() as f64 / max_size as f64).round(),
        label: pair.totals.format_short(),
        label_x,
        label_y: (label_y - 7.0).round(),
    }
}
