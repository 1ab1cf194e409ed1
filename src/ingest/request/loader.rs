//! Commits a group of requests in one transaction. Each request is stored whole or not at all.

use std::collections::btree_map::{BTreeMap, Entry};
use std::ops::ControlFlow;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use foldhash::HashMap;

use super::parser::RequestParser;
use super::rows::parse_body;
use super::types::{LoadedRequest, Request, RequestError, RequestKind};
use crate::domain::card::Tokeniser;
use crate::domain::event::Actor;
use crate::domain::ids::PaymentId;
use crate::domain::records::{Outcome, OutcomeSubject, Payment, RecordKind};
use crate::ingest::attributes::catalog::AttributeCatalog;
use crate::ingest::import::Import;
use crate::ingest::inference::fields::Field;
use crate::ingest::inference::settings::ImportSettings;
use crate::ingest::inference::time_zones::list_assumed_layouts;
use crate::ingest::inference::zone_resolution::{confirm_assumed_utc, list_saved_zones};
use crate::ingest::limits::MAX_COLUMNS;
use crate::ingest::loader::merge::Loader;
use crate::ingest::loader::rejects::Rejection;
use crate::ingest::loader::session::ImportSession;
use crate::ingest::mapping::Mapping;
use crate::ingest::presets::library::PresetLibrary;
use crate::ingest::record::{ParsedRecord, Record};
use crate::ingest::sources::detection::TableOpener;
use crate::ingest::sources::source::Source;
use crate::storage::{ScreeningRowId, Storage, WriteTransaction};

/// The name of the import in the audit log.
const IMPORT_NAME: &str = "api";
/// How soon a definition or a setting that another process has saved takes effect.
const RELOAD_INTERVAL: Duration = Duration::from_secs(1);

/// Rolls a transaction back.
#[derive(Debug, thiserror::Error)]
#[error("the loader rejected a record")]
struct RecordsRejected(Vec<Rejection>);

/// What has been read from the database or learnt from requests.
struct ParserState<'a> {
    session: ImportSession<'static>,
    settings: ImportSettings,
    options: Mapping,
    parsers: BTreeMap<RecordKind, RequestParser<'a>>,
    checked_at: Instant,
}

impl ParserState<'_> {
    fn count_columns(&self) -> usize {
        self.parsers.values().map(|parser| parser.flattener.columns.len()).sum()
    }

    /// True if it has learnt something that the next commit would save.
    fn has_unsaved_changes(&self) -> bool {
        self.settings.has_unsaved_entries() || !self.session.catalog.list_changes(&mut 0).is_empty()
    }
}

pub struct RequestLoader<'a> {
    storage: &'a Storage,
    tokeniser: &'a Tokeniser,
    options: &'a Mapping,
    actor: Actor,
    /// Discarded when it is outdated, or has learnt from a request that was not stored.
    state: Option<ParserState<'a>>,
    /// The rows of the screening queue that the next commit deletes.
    pub screened_rows: Vec<ScreeningRowId>,
    /// The rows of the screening queue that hold the changed payments. The caller takes them.
    pub queued_rows: Vec<ScreeningRowId>,
    /// What the operator should know. The caller takes them.
    pub messages: Vec<String>,
}

fn get_record_id(record: &Record) -> (Field, String) {
    let field = match record {
        Record::Customer(_) => Field::CustomerId,
        Record::Alert(..) | Record::Outcome(Outcome { subject: OutcomeSubject::Alert(_), .. }) => Field::AlertId,
        _ => Field::TxnId,
    };
    (field, record.get_sort_key().to_owned())
}

impl<'a> RequestLoader<'a> {
    /// Fails if `options` are invalid.
    pub fn new(storage: &'a Storage, tokeniser: &'a Tokeniser, options: &'a Mapping) -> Result<Self> {
        let (screened_rows, queued_rows, messages) = Default::default();
        let actor = Actor::User(storage.get_current_user()?);
        let mut loader = Self { storage, tokeniser, options, actor, state: None, screened_rows, queued_rows, messages };
        let mut state = loader.take_state()?;
        for kind in RecordKind::ALL {
            loader.get_parser(&mut state, *kind)?;
        }
        if !list_assumed_layouts(&state.settings).is_empty() {
            loader.messages.push(
                "The stored times had no zone and were read as UTC, so a time with a zone is refused. If they are in UTC, \
                 start with --timezone UTC."
                    .to_owned(),
            );
        }
        Ok(loader)
    }

    fn take_state(&mut self) -> Result<ParserState<'a>> {
        // Keys that no longer occur must not use up the limit on columns.
        let mut state = self.state.take().filter(|state| state.count_columns() < MAX_COLUMNS / 2);
        if let Some(state) = state.take_if(|state| state.checked_at.elapsed() < RELOAD_INTERVAL) {
            return Ok(state);
        }
        self.storage.read(|db| {
            let definitions = db.attributes().list_definitions()?;
            if let Some(state) = state
                && *state.session.catalog.stored == definitions
                && !state.settings.is_outdated(db)?
            {
                return Ok(ParserState { checked_at: Instant::now(), ..state });
            }
            let (settings, mut options) = (ImportSettings::load(db)?, self.options.clone());
            if options.has_utc_zone() {
                confirm_assumed_utc(&settings);
            }
            if let [zone] = &list_saved_zones(&settings)[..] {
                options.timezone.get_or_insert_with(|| zone.clone());
            }
            let mut session = ImportSession::new(IMPORT_NAME, db.now(), &AttributeCatalog::new(definitions));
            session.rejects_reused_ids = true;
            Ok(ParserState { session, settings, options, parsers: BTreeMap::new(), checked_at: Instant::now() })
        })
    }

    fn get_parser<'s>(&self, state: &'s mut ParserState<'a>, kind: RecordKind) -> Result<&'s mut RequestParser<'a>> {
        Ok(match state.parsers.entry(kind) {
            Entry::Occupied(parser) => parser.into_mut(),
            Entry::Vacant(slot) => slot.insert(RequestParser::new(
                kind,
                &state.options,
                (&state.settings, &state.session.catalog),
                (self.tokeniser, &self.storage.database().clock),
            )?),
        })
    }

    fn parse_stripe_event(&self, state: &ParserState, body: &[u8]) -> Result<Vec<Record>> {
        let source = Source::from_text("event.json", String::from_utf8(body.to_vec())?);
        let mapping = Mapping { preset: Some("stripe".to_owned()), ..state.options.clone() };
        let opener = TableOpener { source, mapping, presets: PresetLibrary::default() };
        let mut import =
            Import { clock: self.storage.database().clock.clone(), ..Import::open(opener, &state.settings)? };
        import.resolve_columns()?;
        let mut records = Vec::new();
        let (_, result) = import.parse_rows(self.tokeniser, Some(&state.session.catalog), |output, _| {
            records.push(output.map_err(|rejection| anyhow::anyhow!(rejection.reason))?.record);
            Ok(ControlFlow::Continue(()))
        });
        result.map(|()| records)
    }

    fn parse_request(
        &mut self,
        state: &mut ParserState<'a>,
        request: &Request,
    ) -> Result<(Vec<Record>, bool), RequestError> {
        let (values, is_array) = parse_body(&request.body)?;
        let records = match request.kind {
            RequestKind::Records(kind) => {
                let parser = self.get_parser(state, kind)?;
                let records = parser.parse_records(&values)?;
                self.messages.append(&mut parser.sanitiser.assumptions);
                records
            }
            RequestKind::StripeEvent => self.parse_stripe_event(state, &request.body).map_err(|error| {
                RequestError::from_reason(0, self.tokeniser.scrub_text(&format!("{error:#}")).into_owned())
            })?,
        };
        Ok((records, is_array))
    }

    /// `records` must be sorted by key.
    fn write_records(
        &self,
        tx: &WriteTransaction,
        state: &ParserState,
        records: &[ParsedRecord],
    ) -> Result<WriteResult> {
        let mut payments = Vec::from_iter(records.iter().filter_map(|parsed| parsed.record.as_payment()));
        let copied_ids = payments.windows(2).filter(|pair| pair[0].txn_id == pair[1].txn_id);
        let mut merged_ids = Vec::from_iter(copied_ids.map(|pair| &pair[0].txn_id));
        payments.dedup_by_key(|payment| &payment.txn_id);
        let previous_versions = tx.payments().list_stored_versions(&payments)?;
        let mut loader = Loader::open(tx, &state.session, &self.actor, tx.now())?;
        loader.load(records)?;
        let (_, rejections) = loader.finish()?;
        ensure!(rejections.is_empty(), RecordsRejected(rejections));
        merged_ids.extend(previous_versions.iter().map(|payment| &payment.txn_id));
        let mut merged_payments = HashMap::from_iter(
            tx.payments().get_payments(&merged_ids)?.into_iter().map(|(id, payment)| (id, (payment, true))),
        );
        for previous in &previous_versions {
            merged_payments
                .entry(previous.txn_id.clone())
                .and_modify(|(payment, is_changed)| *is_changed = payment != previous);
        }
        let changed_payments = payments.into_iter().filter_map(|payment| match merged_payments.get(&payment.txn_id) {
            Some((merged, is_changed)) => is_changed.then_some(merged),
            None => Some(payment),
        });
        let queued_rows = tx.screening_mut().enqueue_payments(&Vec::from_iter(changed_payments))?;
        tx.screening_mut().delete_rows(&self.screened_rows)?;
        tx.settings_mut().record_key_fingerprint(self.tokeniser)?;
        Ok(WriteResult { merged_payments, queued_rows, saved_settings: state.settings.save(tx)? })
    }

    /// Sets the `results` of the requests that have none, unless the group must be loaded again without a rejected one.
    /// An error is that of some request in the group.
    fn try_load_group(
        &mut self,
        requests: &[&Request],
        results: &mut [Option<RequestResult>],
        write_lock: &Mutex<()>,
    ) -> Result<(), RequestError> {
        let (mut state, mut records, mut loaded_requests) = (self.take_state()?, Vec::new(), Vec::new());
        for (request_index, request) in requests.iter().enumerate() {
            if results[request_index].is_some() {
                continue;
            }
            let column_count = state.count_columns();
            match self.parse_request(&mut state, request) {
                Ok((request_records, is_array)) => {
                    let ids = request_records.iter().map(get_record_id).collect();
                    let get_key =
                        |payment: &Payment| ((payment.customer_id.clone(), payment.at, payment.txn_id.clone()), true);
                    let payments = request_records.iter().filter_map(Record::as_payment).map(get_key).collect();
                    loaded_requests.push((request_index, records.len(), LoadedRequest { is_array, ids, payments }));
                    records.extend(
                        (records.len() as u64..)
                            .zip(request_records)
                            .map(|(line, record)| ParsedRecord::new(line, record)),
                    );
                }
                Err(error) if state.count_columns() > column_count || state.has_unsaved_changes() => return Err(error),
                Err(error) => results[request_index] = Some(Err(error)),
            }
        }
        ParsedRecord::sort_by_key(&mut records);
        let mut written = WriteResult::default();
        if !records.is_empty() {
            let _guard = write_lock.lock();
            match self.storage.write(|tx| self.write_records(tx, &state, &records)).map_err(anyhow::Error::downcast) {
                Ok(write_result) => written = write_result,
                Err(Err(error)) => return Err(error.into()),
                Err(Ok(RecordsRejected(rejections))) => {
                    for Rejection { line, reason, .. } in rejections {
                        let position =
                            loaded_requests.partition_point(|(_, first_line, _)| *first_line <= line as usize);
                        let (request_index, first_line, request) = &loaded_requests[position - 1];
                        let (index, message) =
                            (line as usize - first_line, reason.replace(" (--force replaces it)", ""));
                        let field = Some(request.ids[index].0.to_string());
                        results[*request_index] =
                            Some(Err(RequestError::Rejected { index, field, message, is_conflict: true }));
                    }
                    self.state = Some(state).filter(|state| !state.has_unsaved_changes());
                    return Ok(());
                }
            }
            self.screened_rows.clear();
        }
        state.settings.mark_saved(&written.saved_settings);
        self.queued_rows.append(&mut written.queued_rows);
        for (request_index, _, mut request) in loaded_requests {
            for ((customer_id, at, id), is_changed) in &mut request.payments {
                if let Some((merged, is_merged_changed)) = written.merged_payments.get(id) {
                    (*customer_id, *at, *is_changed) = (merged.customer_id.clone(), merged.at, *is_merged_changed);
                }
            }
            results[request_index] = Some(Ok(request));
        }
        self.state = Some(state);
        Ok(())
    }

    /// Returns a result for each of `requests`. A request that fails does not affect the others. `write_lock` is held
    /// during each transaction.
    pub fn load_requests(&mut self, requests: &[&Request], write_lock: &Mutex<()>) -> Vec<RequestResult> {
        let mut results = Vec::from_iter(requests.iter().map(|_| None));
        while results.iter().any(Option::is_none) {
            let Err(error) = self.try_load_group(requests, &mut results, write_lock) else { continue };
            let affects_all = requests.len() == 1 || matches!(error, RequestError::Storage { is_transient: true, .. });
            for (request, result) in requests.iter().zip(&mut results).filter(|(_, result)| result.is_none()) {
                *result = if affects_all {
                    Some(Err(error.clone()))
                } else {
                    self.load_requests(&[request], write_lock).pop()
                };
            }
        }
        results.into_iter().flatten().collect()
    }
}

type RequestResult = Result<LoadedRequest, RequestError>;

#[derive(Default)]
struct WriteResult {
    /// The stored state of each payment that was merged with another version, and whether it has changed.
    merged_payments: HashMap<PaymentId, (Payment, bool)>,
    queued_rows: Vec<ScreeningRowId>,
    saved_settings: Vec<(String, String)>,
}
