CREATE INDEX timeline_by_last_four ON timeline (substr(entity, instr(entity || char(31), char(31)) - 4, 4), entity)
  WHERE entity >= 'k' AND entity < 'n';

-- It only grows: a customer is also listed under the letters of a former name, and find checks the present one.
CREATE VIRTUAL TABLE customer_trigrams USING fts5 (
  search, customer UNINDEXED, columnsize = 0, detail = none, tokenize = 'trigram case_sensitive 1'
);
INSERT INTO customer_trigrams (search, customer) SELECT search, customer_id FROM customer;

-- A filter's word can also be a mark or an owner, which `queue_trigrams` does not hold.
CREATE INDEX queue_by_mark ON queue (mark) WHERE mark IS NOT NULL;
CREATE INDEX queue_by_owner ON queue (lower(owner)) WHERE owner IS NOT NULL;

-- A filter on fields then passes over the closed alerts without fetching their rows. Words have `queue_trigrams`.
DROP INDEX queue_closed;
CREATE INDEX queue_closed ON queue (
  last_decision, alert_id, status, score, amount, raised_at, recommendation, mark, country, currency, owner, snoozed_until,
  customer_id, device_id, card_id, payee_search, rule, signature
) WHERE status = 'closed';
