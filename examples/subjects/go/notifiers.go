// The notifiers. Each listens on a connection of its own, which it replaces when a heartbeat fails.

package main

import (
	"context"
	"log"
	"os"
	"time"

	"github.com/gomodule/redigo/redis"
	"github.com/jackc/pgconn"
	"github.com/jackc/pgx/v4"
)

const (
	notifierDeadline = 2 * time.Second
	heartbeat        = time.Second
	backOff          = 500 * time.Millisecond
)

// Notifier tells waiters on other servers that a key is worth another try.
type Notifier interface {
	Announce(ctx context.Context, identity string) error
	// Listen calls subscribed once, and then heard for each notification, until it fails.
	Listen(subscribed func(), heard func(identity string)) error
}

func openNotifier(kind, channel string) Notifier {
	switch kind {
	case "postgres":
		return postgresNotifier{postgresPool(1), channel}
	case "valkey":
		return valkeyNotifier{valkeyPool(1), channel}
	}
	return nil
}

func inTime(work func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), notifierDeadline)
	defer cancel()
	return work(ctx)
}

// announce tries twice, since the first try may find a dead connection.
func announce(notifier Notifier, identity string) {
	try := func(ctx context.Context) error { return notifier.Announce(ctx, identity) }
	if inTime(try) != nil {
		if err := inTime(try); err != nil {
			log.Print("could not announce: ", err)
		}
	}
}

func keepListening(notifier Notifier, wake func(matches func(string) bool)) {
	// Whatever was announced while nobody listened is lost.
	wakeAll := func() { wake(func(string) bool { return true }) }
	wakeOne := func(heard string) { wake(func(identity string) bool { return identity == heard }) }
	for {
		log.Print("the listener failed: ", notifier.Listen(wakeAll, wakeOne))
		time.Sleep(backOff)
	}
}

type postgresNotifier struct {
	publisher *pool[*pgx.Conn]
	channel   string
}

func (n postgresNotifier) Announce(ctx context.Context, identity string) error {
	return execute(ctx, n.publisher, "SELECT pg_notify($1, $2)", n.channel, identity)
}

func (n postgresNotifier) Listen(subscribed func(), heard func(string)) error {
	config, err := pgx.ParseConfig(os.Getenv("DATABASE_URL"))
	if err != nil {
		return err
	}
	// As a callback, it also hears what arrives while a heartbeat's reply is awaited.
	config.OnNotification = func(_ *pgconn.PgConn, it *pgconn.Notification) { heard(it.Payload) }
	var connection *pgx.Conn
	err = inTime(func(ctx context.Context) (err error) {
		if connection, err = pgx.ConnectConfig(ctx, config); err == nil {
			_, err = connection.Exec(ctx, "LISTEN "+pgx.Identifier{n.channel}.Sanitize())
		}
		return err
	})
	if connection != nil {
		defer closePostgres(connection)
	}
	if err == nil {
		subscribed()
	}
	for err == nil {
		quiet, cancel := context.WithTimeout(context.Background(), heartbeat)
		if err = connection.PgConn().WaitForNotification(quiet); quiet.Err() != nil {
			err = inTime(connection.Ping)
		}
		cancel()
	}
	return err
}

type valkeyNotifier struct {
	publisher *pool[valkey]
	channel   string
}

func (n valkeyNotifier) Announce(ctx context.Context, identity string) error {
	return n.publisher.use(ctx, func(connection valkey) error {
		_, err := connection.do(ctx, "PUBLISH", n.channel, identity)
		return err
	})
}

func (n valkeyNotifier) Listen(subscribed func(), heard func(string)) error {
	var listener redis.PubSubConn
	err := inTime(func(ctx context.Context) error {
		connection, err := dialValkey(ctx)
		listener.Conn = connection.Conn
		return err
	})
	if err != nil {
		return err
	}
	defer listener.Close()
	if err := listener.Subscribe(n.channel); err != nil {
		return err
	}
	go func() {
		for time.Sleep(heartbeat); listener.Ping("") == nil; {
			time.Sleep(heartbeat)
		}
	}()
	for {
		switch event := listener.ReceiveWithTimeout(heartbeat + notifierDeadline).(type) {
		case redis.Subscription:
			subscribed()
		case redis.Message:
			heard(string(event.Data))
		case error:
			return event
		}
	}
}
