-- Instants are Unix milliseconds, days are dates in the configured time zone, and money is nano-dollars.
-- database.py fills in the words that begin with a dollar sign: types, and groups of columns.

CREATE TABLE calls (
    id $id PRIMARY KEY,
    request_id $text NOT NULL UNIQUE,
    at BIGINT NOT NULL,
    team $text NOT NULL,
    outcome $text NOT NULL,
    terms TEXT NOT NULL, -- its rows of call_terms, as a JSON array
    record TEXT NOT NULL -- its log line
);

CREATE INDEX calls_by_time ON calls (at $then_id);

CREATE INDEX calls_by_team ON calls (team, at $then_id);

-- What a call can be found by, such as 'user=u-417' or 'tag:feature=search'.
CREATE TABLE call_terms (
    term $text NOT NULL,
    at BIGINT NOT NULL,
    call_id BIGINT NOT NULL,
    team $text NOT NULL,
    PRIMARY KEY (term, at, call_id, team)
) $clustered;

-- What the ledger was told of each call. A call that failed over can have several.
CREATE TABLE charges (
    call_id BIGINT NOT NULL,
    number INTEGER NOT NULL,
    hold_id $text NOT NULL,
    is_lapse INTEGER NOT NULL,
    lapse_at BIGINT NOT NULL, -- when the hold lapsed, or up to when this voids its lapses
    caller BIGINT NOT NULL, -- a hash of the columns from day to tags
    at BIGINT NOT NULL,
    hour BIGINT NOT NULL,
    day $text NOT NULL,
    $spender,
    user_name $text NOT NULL,
    session $text NOT NULL,
    tags $text NOT NULL, -- a JSON object
    charges BIGINT NOT NULL, -- 1, or 0 for a hold that was closed with no charge
    $figures,
    $token_costs,
    PRIMARY KEY (call_id, number)
) $clustered;

CREATE INDEX charges_by_time ON charges (at);

CREATE INDEX charges_by_hold ON charges (hold_id, is_lapse);

-- The next two tables sum all charges there ever were.
CREATE TABLE hourly_totals (
    hour BIGINT NOT NULL,
    day $text NOT NULL,
    $spender,
    charges BIGINT NOT NULL,
    $figures,
    $token_costs,
    PRIMARY KEY (hour, day, team, key_name, model, upstream, organization)
) $clustered;

CREATE TABLE daily_totals (
    day $text NOT NULL,
    $spender,
    charges BIGINT NOT NULL,
    $figures,
    $token_costs,
    PRIMARY KEY (day, team, key_name, model, upstream, organization)
) $clustered;

-- The next two sum the charges that are still kept. This one tells apart all that a charge names, which
-- together can be too long for a key.
CREATE TABLE caller_totals (
    hour BIGINT NOT NULL,
    caller BIGINT NOT NULL,
    day $text NOT NULL,
    $spender,
    user_name $text NOT NULL,
    session $text NOT NULL,
    tags $text NOT NULL,
    charges BIGINT NOT NULL,
    $figures,
    PRIMARY KEY (hour, caller)
) $clustered;

-- This one has a charge once for its user, its session and each of its tags. Sessions are many, so their
-- rows leave the model and the upstream empty.
CREATE TABLE detail_totals (
    kind $text NOT NULL, -- 'user', 'session' or 'tag'
    day $text NOT NULL,
    tag $text NOT NULL, -- a tag's name, else empty
    name $text NOT NULL, -- the user, the session or the tag's value
    $spender,
    charges BIGINT NOT NULL,
    $figures,
    PRIMARY KEY (kind, day, tag, name, team, key_name, model, upstream, organization)
) $clustered;

-- Calls that a writer could not store, by the hour in which they began.
CREATE TABLE losses (
    hour BIGINT NOT NULL,
    writer $text NOT NULL,
    calls BIGINT NOT NULL,
    PRIMARY KEY (hour, writer)
) $clustered;

-- One row: when the history began, and the instants before which calls and totals have been dropped.
CREATE TABLE extent (began_at BIGINT NOT NULL, calls_from BIGINT NOT NULL, totals_from BIGINT NOT NULL);

INSERT INTO extent VALUES ($now, 0, 0);
