CREATE TABLE requests (
    caller text,
    key text,
    request bytea NOT NULL,
    attempt uuid NOT NULL DEFAULT gen_random_uuid(),
    locked_until timestamptz NOT NULL,
    expires_at timestamptz NOT NULL,
    status int,
    header_names text[],
    header_values bytea[],
    body bytea,
    PRIMARY KEY (caller, key)
);
