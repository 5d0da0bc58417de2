-- What a call may have wasted: a row for its cache miss, its loop, and the tools that it offered.
CREATE TABLE waste (
    call_id BIGINT NOT NULL,
    at BIGINT NOT NULL,
    day $text NOT NULL,
    team $text NOT NULL,
    model $text NOT NULL,
    kind $text NOT NULL, -- the cause of a miss, 'loop' or 'tools'
    place $text NOT NULL, -- for a loop, its tool. For tools, the id of their set
    detail $text NOT NULL, -- for a loop, its session. For tools, a bit for each that was called, in hex
    charges BIGINT NOT NULL, -- 1
    priced BIGINT NOT NULL, -- 0 if the model has no price
    nano_usd BIGINT NOT NULL,
    PRIMARY KEY (call_id, kind)
) $clustered;

CREATE INDEX waste_by_time ON waste (at);

-- The sums of the rows that are still kept.
CREATE TABLE waste_totals (
    day $text NOT NULL,
    team $text NOT NULL,
    model $text NOT NULL,
    kind $text NOT NULL,
    place $text NOT NULL,
    detail $text NOT NULL,
    charges BIGINT NOT NULL,
    priced BIGINT NOT NULL,
    nano_usd BIGINT NOT NULL,
    PRIMARY KEY (day, team, model, kind, place, detail)
) $clustered;

CREATE TABLE tool_sets (
    id $text NOT NULL PRIMARY KEY,
    last_at BIGINT NOT NULL,
    tools TEXT NOT NULL -- each one's name and tokens, in JSON
);

CREATE INDEX tool_sets_by_time ON tool_sets (last_at);
