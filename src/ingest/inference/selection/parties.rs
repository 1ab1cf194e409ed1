//! Chooses the columns of a payment's customer and counterparty.

use foldhash::HashMap;

use super::selector::{ChoiceResult, Selector};
use crate::ingest::inference::column_samples::{is_amount, is_money, is_time};
use crate::ingest::inference::fields::Field;
use crate::ingest::inference::synonyms::GENERIC_RANK;
use crate::ingest::question::{Answer, ID_PLACEHOLDER, Question};

const CUSTOMER_WORDS: &str =
    "customer cust client user shopper buyer payer sender member cardholder holder kunde cliente";
const ACCOUNT_WORDS: &str =
    "account acct acc iban bban konto kontonummer auftragskonto rekening compte cuenta conta conto wallet";
const ID_WORDS: &str = "id ids no nr num number ref reference key code uuid hash identifier of the";
const COUNTERPARTY_WORDS: &str = "merchant payee beneficiary recipient receiver counterparty counter party other partner \
    vendor shop store seller creditor retailer supplier destination dest target tegenpartij tegenrekening empfanger \
    zahlungsempfanger zahlungspflichtiger zahlungsbeteiligter auftraggeber begunstigter beguenstigter beneficiaire \
    beneficiario comercio estabelecimento";
const PAYER_WORDS: &str = "payer debtor sender from zahlungspflichtige zahlungspflichtiger auftraggeber";
const NAME_WORDS: &str = "name naam nom nombre nome description omschrijving of the payer in or";

impl Selector<'_> {
    /// True if `field` is bound to a column that another may be better for.
    pub(super) fn has_generic_binding(self, field: Field) -> bool {
        let columns = self.plan.get_binding(field).map_or(&[][..], |binding| &binding.columns);
        columns.first().is_some_and(|index| self.rank_column(field, *index) >= Some(GENERIC_RANK))
    }

    fn is_full(self, index: usize) -> bool {
        self.get_sample(index).fill_count * 10 >= self.iter_rows().count() * 9
    }

    /// A statement names the counterparty's account on the rows that have one, and often omits its own.
    fn may_be_counterparty_account(self, index: usize) -> bool {
        self.has_only_words(index, &[ACCOUNT_WORDS, ID_WORDS])
            && self.iter_rows().count() - self.get_sample(index).fill_count > 1
            && !self.is_full(index)
    }

    pub(super) fn choose_customer(self) -> ChoiceResult {
        if let Some(binding) = self.plan.get_binding(Field::CustomerId) {
            let doubtful_index = binding.columns.first().filter(|index| self.may_be_counterparty_account(**index));
            let format_text = |index: usize| {
                format!("\"{}\" is often empty, so it may not be the customer", self.plan.columns[index])
            };
            return doubtful_index
                .map_or(Ok(None), |index| Err(self.build_customer_question(format_text(*index), vec![*index])));
        }
        let is_customer = |index: &usize| {
            let is_constant =
                self.get_sample(*index).iter_values().len() == 1 && self.get_sample(*index).fill_count > 2;
            let is_named = self.has_word(*index, CUSTOMER_WORDS) || self.has_word(*index, ACCOUNT_WORDS) && is_constant;
            is_named && self.has_only_words(*index, &[CUSTOMER_WORDS, ACCOUNT_WORDS, ID_WORDS]) && self.is_full(*index)
        };
        let mut indexes = Vec::from_iter(self.iter_unbound().filter(is_customer));
        if let [index] = indexes[..] {
            return Ok(Some(index.into()));
        }
        let card_columns = self.plan.get_binding(Field::CardId).map_or(&[][..], |binding| &binding.columns);
        let is_related = |index: &usize| {
            let has_party_word = self.has_word(*index, CUSTOMER_WORDS)
                || self.has_word(*index, ACCOUNT_WORDS)
                || self.has_word(*index, "card email");
            has_party_word && !self.has_word(*index, COUNTERPARTY_WORDS) && !self.get_sample(*index).is_mostly(is_money)
        };
        let others = card_columns.iter().copied().chain(self.iter_unbound().filter(is_related));
        indexes.extend(Vec::from_iter(others.filter(|index| self.is_full(*index) && !indexes.contains(index))));
        Err(self.build_customer_question("it has no column for customer_id".to_owned(), indexes))
    }

    fn build_customer_question(self, text: String, indexes: Vec<usize>) -> Question {
        let mut question = self.build_question(Field::CustomerId, text, &indexes);
        // A column that is mapped to one field is no longer inferred for another.
        let card_columns = self.plan.get_columns(Field::CardId);
        for (answer, index) in question.answers.iter_mut().zip(&indexes).filter(|(_, index)| card_columns == [**index])
        {
            answer.add_options(self.build_map_answer(Field::CardId, *index));
        }
        let constant = Answer::new("all rows are of one account")
            .with_option("set", format!("customer_id={}", ID_PLACEHOLDER.text));
        let is_statement = self.has_balance_column() || !indexes.iter().any(|index| self.is_full(*index));
        question.answers.insert(if is_statement { 0 } else { question.answers.len() }, constant);
        question
    }

    fn is_counterparty(self, index: usize) -> bool {
        let is_specific = |word: &str| !matches!(word, "other" | "counter" | "target") && self.has_word(index, word);
        COUNTERPARTY_WORDS.split_ascii_whitespace().any(is_specific) && self.get_sample(index).fill_count > 0
    }

    pub(super) fn choose_payee_id(self) -> ChoiceResult {
        let is_id = |index: &usize| {
            (self.is_counterparty(*index)
                || self.has_word(*index, "counter other") && self.has_word(*index, ACCOUNT_WORDS))
                && (self.has_word(*index, "id no nr num number") || self.has_word(*index, ACCOUNT_WORDS))
                && self.has_only_words(*index, &[COUNTERPARTY_WORDS, ACCOUNT_WORDS, ID_WORDS])
                && !self.has_word(*index, "ref reference")
        };
        let mut indexes = Vec::from_iter(
            self.iter_unbound().filter(is_id).filter(|_| self.plan.get_binding(Field::PayeeId).is_none()),
        );
        self.retain_full_columns(&mut indexes, 0.5);
        self.choose_or_ask(Field::PayeeId, &indexes, |_| true)
    }

    /// True if a customer has different values in the column, which is then not that customer's name.
    fn varies_by_customer(self, index: usize) -> bool {
        let mut first_values = HashMap::default();
        let mut rows = self.iter_rows().filter(|row| !row.get_cell(index).is_empty());
        rows.any(|row| {
            *first_values.entry(self.plan.get_text(row, Field::CustomerId)).or_insert(row.get_cell(index))
                != row.get_cell(index)
        })
    }

    pub(super) fn choose_payee_name(self) -> ChoiceResult {
        if self.plan.get_binding(Field::Payee).is_some() && !self.has_generic_binding(Field::Payee) {
            return Ok(None);
        }
        let is_name = |index: &usize| match self.is_counterparty(*index) {
            true => self.has_only_words(*index, &[COUNTERPARTY_WORDS, NAME_WORDS]),
            false if self.evidence.names[*index] == "to" => true,
            false => {
                self.has_word(*index, "name naam nom")
                    && self.has_only_words(*index, &[NAME_WORDS])
                    && self.varies_by_customer(*index)
            }
        };
        let holds_text = |index: &usize| {
            !self.get_sample(*index).is_mostly(|value| is_time(value) || value.contains('.') && is_amount(value))
        };
        let mut indexes = Vec::from_iter(self.iter_unbound().filter(is_name).filter(holds_text));
        let bound_columns = self.plan.get_binding(Field::Payee).map_or(&[][..], |binding| &binding.columns);
        indexes.extend(bound_columns);
        self.retain_full_columns(&mut indexes, 0.5);
        indexes.retain(|index| !bound_columns.contains(index));
        self.choose_or_ask(Field::Payee, &indexes, |index| !self.has_word(index, "destination dest"))
    }

    /// In one account's statement, the payee of a credit is the account's holder, and its counterparty is the payer.
    pub fn find_payer_name(self) -> Option<usize> {
        let [payee_index] = self.plan.get_columns(Field::Payee) else { return None };
        let has_one_account = self
            .plan
            .get_columns(Field::CustomerId)
            .iter()
            .all(|index| self.get_sample(*index).iter_values().len() == 1);
        let is_payer_name = |index: &usize| {
            self.has_word(*index, PAYER_WORDS) && self.has_only_words(*index, &[PAYER_WORDS, NAME_WORDS, "r"])
        };
        self.iter_unbound().find(is_payer_name).filter(|_| has_one_account && !self.has_word(*payee_index, PAYER_WORDS))
    }
}
