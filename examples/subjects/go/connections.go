// Connections to the databases.

package main

import (
	"context"
	"os"
	"time"

	"github.com/gomodule/redigo/redis"
	"github.com/jackc/pgx/v4"
)

// pool lends connections. Unlike the drivers' own pools, it closes the idle ones after any error: a
// node that a failover has demoted keeps its connections open, and only refuses their writes.
type pool[C any] struct {
	dial  func(context.Context) (C, error)
	close func(C)
	idle  chan C
	lent  chan struct{}
}

func (p *pool[C]) use(ctx context.Context, work func(C) error) (err error) {
	select {
	case p.lent <- struct{}{}:
		defer func() { <-p.lent }()
	case <-ctx.Done():
		return ctx.Err()
	}
	var connection C
	select {
	case connection = <-p.idle:
	default:
		if connection, err = p.dial(ctx); err != nil {
			return err
		}
	}
	if err = work(connection); err == nil {
		p.idle <- connection
		return nil
	}
	for {
		go p.close(connection)
		select {
		case connection = <-p.idle:
		default:
			return err
		}
	}
}

func postgresPool(size int) *pool[*pgx.Conn] {
	return &pool[*pgx.Conn]{dialPostgres, closePostgres, make(chan *pgx.Conn, size), make(chan struct{}, size)}
}

func dialPostgres(ctx context.Context) (*pgx.Conn, error) {
	return pgx.Connect(ctx, os.Getenv("DATABASE_URL"))
}

func closePostgres(connection *pgx.Conn) {
	_ = connection.PgConn().Conn().Close()
}

// valkey is a connection whose commands keep to a context's deadline.
type valkey struct{ redis.Conn }

func valkeyPool(size int) *pool[valkey] {
	closeValkey := func(connection valkey) { _ = connection.Close() }
	return &pool[valkey]{dialValkey, closeValkey, make(chan valkey, size), make(chan struct{}, size)}
}

func dialValkey(ctx context.Context) (valkey, error) {
	limit := timeLeft(ctx)
	connection, err := redis.DialURL(os.Getenv("VALKEY_URL"),
		redis.DialConnectTimeout(limit), redis.DialReadTimeout(limit), redis.DialWriteTimeout(storeDeadline))
	return valkey{connection}, err
}

func (v valkey) do(ctx context.Context, command string, arguments ...any) (any, error) {
	return redis.DoWithTimeout(v.Conn, timeLeft(ctx), command, arguments...)
}

// timeLeft is never zero, which redigo would take for no limit.
func timeLeft(ctx context.Context) time.Duration {
	if deadline, _ := ctx.Deadline(); time.Until(deadline) > time.Millisecond {
		return time.Until(deadline)
	}
	return time.Millisecond
}
