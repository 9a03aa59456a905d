CREATE TABLE accounts (
    name text PRIMARY KEY,
    token_hash bytea NOT NULL UNIQUE
);

CREATE TABLE ledger (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    account text NOT NULL REFERENCES accounts,
    seller text NOT NULL,
    cents bigint NOT NULL
);
