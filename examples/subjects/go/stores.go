// The stores, in the protocol's layouts, so that keys are shared with any server that keeps to them.

package main

import (
	"context"
	"encoding/hex"
	"errors"
	"os"
	"strconv"
	"time"

	"github.com/gomodule/redigo/redis"
	"github.com/jackc/pgx/v4"
)

// Claim is one request's attempt to hold a key.
type Claim struct {
	Identity, Fingerprint []byte
	Token                 string
	Lease, TTL            time.Duration
}

// Record is what a key holds. Response is nil while its request runs.
type Record struct {
	Fingerprint []byte
	Response    *Response
}

// Store decides who runs.
type Store interface {
	// Claim gives the record that is in the way, or nil if the key was won.
	Claim(context.Context, Claim) (*Record, error)
	Complete(context.Context, Claim, *Response) error
	Release(context.Context, Claim) error
}

func openStore(kind string) Store {
	if kind == "postgres" {
		return postgresStore{postgresPool(4), pgx.Identifier{os.Getenv("IK_TABLE")}.Sanitize()}
	}
	return valkeyStore{valkeyPool(4), os.Getenv("IK_PREFIX")}
}

type postgresStore struct {
	pool  *pool[*pgx.Conn]
	table string
}

const (
	// A claim that finds its own token is a retry whose first reply was lost.
	isFree = `old.expires_at <= clock_timestamp() OR (old.token IS NOT NULL AND old.fingerprint = $2
		AND (old.token = $3 OR old.lease_expires_at <= clock_timestamp()))`
	isHeld = `identity = $1 AND token = $2 AND expires_at > clock_timestamp()`
)

func (s postgresStore) Claim(ctx context.Context, c Claim) (record *Record, err error) {
	read := `SELECT fingerprint, status, headers, body FROM ` + s.table + ` AS old
		WHERE identity = $1 AND NOT (` + isFree + `)`
	take := `INSERT INTO ` + s.table + ` AS old (identity, fingerprint, token, lease_expires_at, expires_at)
		VALUES ($1, $2, $3, clock_timestamp() + $4::interval, clock_timestamp() + $5::interval)
		ON CONFLICT (identity) DO UPDATE SET fingerprint = $2, token = $3, status = NULL, headers = NULL,
			body = NULL, lease_expires_at = excluded.lease_expires_at, expires_at = excluded.expires_at
		WHERE ` + isFree
	err = s.pool.use(ctx, func(connection *pgx.Conn) error {
		// A write that loses means that somebody else's won, so read again.
		for round := 0; round < 10; round++ {
			var status *int
			var fingerprint, headers, body []byte
			row := connection.QueryRow(ctx, read, c.Identity, c.Fingerprint, c.Token)
			if err := row.Scan(&fingerprint, &status, &headers, &body); !errors.Is(err, pgx.ErrNoRows) {
				record = &Record{Fingerprint: fingerprint}
				if err == nil && status != nil {
					record.Response, err = decodeResponse(*status, headers, body)
				}
				return err
			}
			taken, err := connection.Exec(ctx, take, c.Identity, c.Fingerprint, c.Token, c.Lease, c.TTL)
			if err != nil || taken.RowsAffected() > 0 {
				return err
			}
		}
		return errors.New("the record keeps changing")
	})
	return record, err
}

func (s postgresStore) Complete(ctx context.Context, c Claim, r *Response) error {
	complete := `UPDATE ` + s.table + ` SET token = NULL, lease_expires_at = NULL,
		status = $3, headers = $4, body = coalesce($5::bytea, '') WHERE ` + isHeld
	return execute(ctx, s.pool, complete, c.Identity, c.Token, r.Status, encodeHeaders(r.Headers), r.Body)
}

func (s postgresStore) Release(ctx context.Context, c Claim) error {
	return execute(ctx, s.pool, `DELETE FROM `+s.table+` WHERE `+isHeld, c.Identity, c.Token)
}

func execute(ctx context.Context, from *pool[*pgx.Conn], statement string, values ...any) error {
	return from.use(ctx, func(connection *pgx.Conn) error {
		_, err := connection.Exec(ctx, statement, values...)
		return err
	})
}

type valkeyStore struct {
	pool   *pool[valkey]
	prefix string
}

const (
	claimScript = `
		local time = redis.call('TIME')
		local now = time[1] * 1000 + math.floor(time[2] / 1000)
		local old = redis.call('HMGET', KEYS[1], 'fingerprint', 'status', 'headers', 'body', 'token', 'lease')
		local can_take_over = old[5] and old[1] == ARGV[1] and (old[5] == ARGV[2] or tonumber(old[6]) <= now)
		if old[1] and not can_take_over then return old end
		local lease = string.format('%.0f', now + ARGV[3])
		redis.call('HSET', KEYS[1], 'fingerprint', ARGV[1], 'token', ARGV[2], 'lease', lease)
		redis.call('PEXPIRE', KEYS[1], ARGV[4])`
	completeScript = `
		if redis.call('HGET', KEYS[1], 'token') ~= ARGV[1] then return end
		redis.call('HSET', KEYS[1], 'status', ARGV[2], 'headers', ARGV[3], 'body', ARGV[4])
		redis.call('HDEL', KEYS[1], 'token', 'lease')`
	releaseScript = `
		if redis.call('HGET', KEYS[1], 'token') ~= ARGV[1] then return end
		redis.call('DEL', KEYS[1])`
)

func (s valkeyStore) run(ctx context.Context, script string, c Claim, values ...any) (reply any, err error) {
	arguments := append([]any{script, 1, s.prefix + ":" + hex.EncodeToString(c.Identity)}, values...)
	err = s.pool.use(ctx, func(connection valkey) (err error) {
		reply, err = connection.do(ctx, "EVAL", arguments...)
		return err
	})
	return reply, err
}

func (s valkeyStore) Claim(ctx context.Context, c Claim) (*Record, error) {
	fingerprint := hex.EncodeToString(c.Fingerprint)
	reply, err := s.run(ctx, claimScript, c, fingerprint, c.Token, c.Lease.Milliseconds(), c.TTL.Milliseconds())
	if reply == nil && err == nil {
		return nil, nil
	}
	old, err := redis.ByteSlices(reply, err)
	if err != nil {
		return nil, err
	}
	record := &Record{}
	if record.Fingerprint, err = hex.DecodeString(string(old[0])); err != nil || old[1] == nil {
		return record, err
	}
	status, err := strconv.Atoi(string(old[1]))
	if err == nil {
		record.Response, err = decodeResponse(status, old[2], old[3])
	}
	return record, err
}

func (s valkeyStore) Complete(ctx context.Context, c Claim, r *Response) error {
	_, err := s.run(ctx, completeScript, c, c.Token, r.Status, encodeHeaders(r.Headers), r.Body)
	return err
}

func (s valkeyStore) Release(ctx context.Context, c Claim) error {
	_, err := s.run(ctx, releaseScript, c, c.Token)
	return err
}
