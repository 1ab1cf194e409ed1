//! Says where the traced money is now, and what can be done about it.

use crate::domain::money::MoneyTotals;
use crate::domain::text::join;
use crate::features::{Holding, HoldingKind, Trace};

/// Returns one sentence for each kind of holding, naming up to `max_parties` parties.
pub fn format_holding_lines(trace: &Trace, max_parties: usize) -> Vec<String> {
    let format_line = |holdings: &[Holding]| {
        let (total, kind) = (MoneyTotals::from_iter(holdings.iter().map(|holding| holding.money)), holdings[0].kind);
        let format_party = |holding: &Holding| match holding.party.get_id() {
            Some(id) if kind == HoldingKind::InAccount => id.to_owned(),
            _ => trace.format_party(&holding.party),
        };
        let mut parties = join(holdings.iter().take(max_parties).map(format_party), ", ");
        parties.extend((holdings.len() > max_parties).then(|| format!(" and {} more", holdings.len() - max_parties)));
        let is_restricted =
            |holding: &Holding| trace.accounts.get(&holding.party).is_some_and(|account| account.is_restricted);
        match kind {
            HoldingKind::Pending => format!("Can be held: {total} pending to {parties}"),
            HoldingKind::InAccount if holdings.iter().all(is_restricted) => {
                format!("Restriction approved: about {total} in {parties}")
            }
            HoldingKind::InAccount => format!("Can be held: about {total} still in {parties}"),
            HoldingKind::Outside => format!("Can only be recalled: about {total} sent to {parties}"),
            HoldingKind::CardPayment => format!("Can be charged back: about {total} paid to {parties}"),
            HoldingKind::NotFollowed => format!("Not followed further: about {total}"),
        }
    };
    trace.holdings.chunk_by(|a, b| a.kind == b.kind).map(format_line).collect()
}
